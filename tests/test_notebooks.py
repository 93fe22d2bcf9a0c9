import json
import os
import subprocess
import sys

import pytest

from vqakit.shipped import shipped_folder

NOTEBOOKS = sorted(shipped_folder("notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_tutorial_reads_well_without_a_kernel(path):
    text = path.read_text(encoding="utf-8")
    assert "image/png" in text
    assert "widget-view" not in text
    assert "widgets" not in json.loads(text)["metadata"]
    assert all(cell["execution_count"] for cell in json.loads(text)["cells"] if cell["cell_type"] == "code")


def test_a_wrong_number_fails_nbval(sample_run, tmp_path):
    text, printed = NOTEBOOKS[0].read_text(encoding="utf-8"), f"{sample_run.accuracy:.2%}"
    notebook = json.loads(text.replace(printed, "99.99%"))
    last = next(place for place, cell in enumerate(notebook["cells"]) if "99.99%" in json.dumps(cell))
    (tmp_path / "wrong.ipynb").write_text(json.dumps(notebook | {"cells": notebook["cells"][: last + 1]}))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "wrong.ipynb"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "1 failed, 1 passed" in result.stdout
