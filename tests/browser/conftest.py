from pathlib import Path

import pytest

from tests.browser.lab import find_chromium, running_lab


@pytest.fixture(scope="module")
def open_notebook(tmp_path_factory):
    if find_chromium() is None:
        pytest.skip("there is no chromium on PATH to test the widgets in")
    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        notebook = lab.open(height=1400)
        notebook.start = f"""
import sys, time, vqakit as vk
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
data, model = vk.load_sample(), vk.load_model("sample")
run = vk.validate(model, data, keep="attention", progress=False)
"""
        notebook.python(notebook.start)
        yield notebook
        notebook.close()


@pytest.fixture
def notebook(open_notebook):
    open_notebook.problems.clear()
    yield open_notebook
    assert open_notebook.problems == []
