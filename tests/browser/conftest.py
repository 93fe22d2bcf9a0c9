from pathlib import Path

import pytest

from tests.browser.lab import find_chromium, running_lab

IMPORTS = f"""
import sys, time, numpy as np, pandas as pd, vqakit as vk
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.made import *
from tests.widgets.runs import *
"""
SAMPLE = """
data, model = vk.load_sample(), vk.load_model("sample")
run = vk.validate(model, data, keep="attention", progress=False)
"""


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    if find_chromium() is None:
        pytest.skip("there is no chromium on PATH to test the widgets in")
    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="package")
def open_notebook(lab):
    notebook = lab.open(height=1600)
    notebook.python(IMPORTS + SAMPLE)
    yield notebook
    notebook.close()


@pytest.fixture
def notebook(open_notebook):
    """All tests share its kernel, which has `data`, `model` and `run`."""
    open_notebook.problems.clear()
    # Tests make the same unstored run again and again, and each wants it without a review.
    open_notebook.python("vars(get_ipython()).pop('_vqakit_unstored_reviews', None)")
    yield open_notebook
    assert open_notebook.problems == []


@pytest.fixture
def notebook_7(lab):
    """A page of Notebook 7, with a kernel of its own that may be restarted."""
    notebook = lab.open(height=1600, app="notebook")
    notebook.python(IMPORTS)
    yield notebook
    notebook.close()
