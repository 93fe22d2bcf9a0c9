import gc
import os
import signal
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

import vqakit as vk
from tests.made import numbered_data

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and would hand that on to the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _own_state_folder(tmp_path_factory):
    """Keeps the records of where files lie out of the developer's home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def reference():
    """The folder of public data and of values that other programs returned."""
    folder = os.environ.get("VQAKIT_REFERENCE_DATA")
    if not folder:
        pytest.skip("set VQAKIT_REFERENCE_DATA to the folder of reference data")
    return Path(folder).resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("hub") and not os.environ.get("VQAKIT_TEST_HUB"):
        pytest.skip("set VQAKIT_TEST_HUB=1 to download and test pretrained models")


def pytest_runtest_teardown(item, nextitem):
    """A test for which a warning is an error must not be blamed for what earlier tests left to be collected."""
    if nextitem and _fails_on_a_warning(nextitem) and not _fails_on_a_warning(item):
        gc.collect()


def _fails_on_a_warning(item):
    return any("error" in marker.args for marker in item.iter_markers("filterwarnings"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("VQAKIT_FAIL_ON_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure here: {report.longrepr}"
    return report


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        # Progress bars are Markdown, and appear only on a slow machine. Warnings go to standard error.
        collector.skip_compare += ("stderr", "text/markdown")
        # A widget's still picture is inside its HTML, under a random name. Its figures are still compared.
        collector.sanitize_patterns |= {r'base64,[^"]*': "", r'data-vk-still="\w+"': ""}


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadScopeScheduling

    class OneLab(LoadScopeScheduling):
        """The tests in a real browser go to one worker, so that they share one server and one kernel."""

        def _split_scope(self, nodeid):
            return "tests/browser" if nodeid.startswith("tests/browser/") else super()._split_scope(nodeid)

    return OneLab(config, log) if config.getvalue("dist") == "loadscope" else None


def _wanted(item):
    """No setting can give a machine a GPU, so those tests are left out, where a skip would count as a failure."""
    if item.get_closest_marker("cuda"):
        import torch

        return torch.cuda.is_available()
    for package in ("torchvision", "ray"):
        if item.get_closest_marker(package):
            return find_spec(package) is not None
    return not item.get_closest_marker("llama") or bool(os.environ.get("VQAKIT_TEST_LLAMA"))


def pytest_collection_modifyitems(config, items):
    left_out = [item for item in items if not _wanted(item)]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
    for item in items:
        if item.path.name.endswith("pretrained_models.ipynb"):
            item.add_marker("hub")


@pytest.fixture
def numbered(tmp_path):
    return numbered_data(tmp_path)


@pytest.fixture(scope="session")
def sample():
    return vk.load_sample()


@pytest.fixture(scope="session")
def sample_model():
    return vk.load_model("sample", device="cpu")


@pytest.fixture(scope="session")
def sample_run(sample_model, sample):
    """Shared between tests, so leave it unchanged."""
    return vk.validate(sample_model, sample, keep=("attention", "logits"))
