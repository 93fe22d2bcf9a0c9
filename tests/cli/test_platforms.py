"""The command on consoles and systems other than this one."""

import io
import json
import subprocess
import sys

import pytest

from vqakit.cli import data, lab, main


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_name_that_the_console_cannot_show(tmp_path, monkeypatch, flags):
    (tmp_path / "数据.csv").write_text("question_id,question,answer\n1,Why?,yes\n", encoding="utf-8")
    (tmp_path / "答案.json").write_text('[{"question_id": 1, "answer": "yes"}]')
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    monkeypatch.chdir(tmp_path)
    assert main(["score", "数据.csv", "答案.json", "--out", "结果😀", *flags]) == 0
    shown = console.buffer.getvalue().decode("cp1252")
    assert "结果😀" in json.loads(shown)["run"] if flags else "\\u7ed3\\u679c" in shown


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory")])
def test_running_out_of_memory_is_one_message(monkeypatch, capsys, error):
    def fail(options):
        raise error

    monkeypatch.setattr(data, "open_all_splits", fail)
    assert main(["info", "sample"]) == 1
    assert capsys.readouterr().err.startswith("vqakit: error: Out of memory")


def test_on_windows_the_lab_is_a_child_whose_folder_may_have_spaces(tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(lab, "_WINDOWS", True)
    monkeypatch.setattr(subprocess, "call", lambda command: started.append(command) or 3)
    with pytest.raises(SystemExit, match="3"):
        lab.open_lab(tmp_path / "my notes", browser=False, port=None)
    assert f"--ServerApp.root_dir={tmp_path / 'my notes'}" in started[0]
