from pathlib import Path

import pytest

from tests.browser.lab import find_chromium, running_lab

IMPORTS = f"""
import sys, time, numpy as np, pandas as pd, vqakit as vk
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
# IPython 7 puts a folder on the path that has a package `tests` of its own.
sys.path[:] = [folder for folder in sys.path if not folder.endswith("IPython/extensions")]
from tests.made import *
from tests.widgets.runs import *
"""
# With Colab's ipywidgets 7, JupyterLab lacks the model of a widget's layout, which vqakit's widgets do not use.
NO_OLD_LAYOUT = "Error: Module @jupyter-widgets/base, version ^1.2.0 is not registered"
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
    assert [text for text in open_notebook.problems if not text.startswith(NO_OLD_LAYOUT)] == []


@pytest.fixture
def notebook_7(lab):
    """A page of Notebook 7, with a kernel of its own that may be restarted."""
    notebook = lab.open(height=1600, app="notebook")
    notebook.python(IMPORTS)
    yield notebook
    notebook.close()
