"""vqakit: how good is a Visual Question Answering model, where does it fail, and why?

    data = vk.load_sample()
    run = vk.validate(vk.load_model("sample"), data)
    vk.plots.batches(run)
    vk.browse(run)

Each name is imported on first use, so scoring and browsing predictions never pays for torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from vqakit.errors import InputError
from vqakit.version import __version__

if TYPE_CHECKING:
    from vqakit import analysis, metrics, nn, plots
    from vqakit.analysis.comparison import Comparison, compare
    from vqakit.data.dataset import Dataset
    from vqakit.data.h5_writer import write_h5json
    from vqakit.data.load import load, load_sample
    from vqakit.engine.ask import ask
    from vqakit.engine.evaluate import evaluate
    from vqakit.engine.extract import extract
    from vqakit.engine.inspection import film_coefficients
    from vqakit.engine.train import train
    from vqakit.engine.validate import validate
    from vqakit.models.batch import Batch, Prediction
    from vqakit.models.loading import load_model
    from vqakit.report.write import write_report
    from vqakit.runs.run import Run, open_run
    from vqakit.runs.score import score
    from vqakit.widgets.browser import browse
    from vqakit.widgets.monitor import monitor

_NAMESPACES = ("analysis", "metrics", "nn", "plots")
_HOMES = {
    "Batch": "models.batch",
    "Comparison": "analysis.comparison",
    "Dataset": "data.dataset",
    "Prediction": "models.batch",
    "Run": "runs.run",
    "ask": "engine.ask",
    "browse": "widgets.browser",
    "compare": "analysis.comparison",
    "evaluate": "engine.evaluate",
    "extract": "engine.extract",
    "film_coefficients": "engine.inspection",
    "load": "data.load",
    "load_model": "models.loading",
    "load_sample": "data.load",
    "monitor": "widgets.monitor",
    "open_run": "runs.run",
    "score": "runs.score",
    "train": "engine.train",
    "validate": "engine.validate",
    "write_h5json": "data.h5_writer",
    "write_report": "report.write",
}

__all__ = [
    "Batch", "Comparison", "Dataset", "InputError", "Prediction", "Run", "__version__", "analysis", "ask", "browse",
    "compare", "evaluate", "extract", "film_coefficients", "load", "load_model", "load_sample", "metrics", "monitor",
    "nn", "open_run", "plots", "score", "train", "validate", "write_h5json", "write_report",
]  # fmt: skip

if not TYPE_CHECKING:
    # Hidden from type checkers, which would otherwise accept any misspelt name.
    def __getattr__(name: str) -> Any:
        if name in _NAMESPACES:
            return importlib.import_module(f"vqakit.{name}")
        if name in _HOMES:
            return getattr(importlib.import_module(f"vqakit.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'vqakit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
