"""The quick look at a file that `vk.preview` shows and `vqakit info` prints."""

import gzip
import json
import shlex

import pandas as pd
import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import records, write_json, write_table
from tests.data.test_schema import ASKED, SAID, TRUTH
from vqakit.cli import main
from vqakit.runs.glance import glance


def test_data_predictions_and_both(tmp_path):
    files.write_images(tmp_path / "images")
    data = glance(write_table(tmp_path / "d.csv", records(image=["9.png"] * 4, query=ASKED, answer=TRUTH)))
    assert (data.roles, data.score) == ({"image": "image", "query": "question", "answer": "answers"}, None)
    assert data.rows["query"] == ASKED and data.images(0)[0].getpixel((0, 0)) == files.COLOURS[9]
    both = glance(write_table(tmp_path / "r.jsonl", records(question=ASKED, answer=TRUTH, output=SAID)))
    assert both.score == "accuracy 75.00% under normalised, on 4 questions"
    assert eval(both.call, {"vk": vk}).accuracy == 0.75
    alone = glance(write_json(tmp_path / "p.json", records(question_id=range(4), answer=SAID)))
    assert alone.roles["answer"] == "prediction"
    assert eval(alone.call, {"vk": vk, "data": data.data}).accuracy == 0.75


def test_a_refusal_comes_with_the_rows_and_with_suggestions_for_the_next_look(tmp_path):
    path = write_table(tmp_path / "t.csv", records(Frage=ASKED, Antwort=TRUTH, Modell=SAID))
    seen = glance(path)
    assert (seen.rows["Antwort"], seen.schema) == (TRUTH, None)
    looks = [glance(path, **keywords) for keywords in seen.refusal.suggestions]
    assert looks[0].data.rows["answers"].sum() == TRUTH
    assert 0.75 in [look.run.accuracy for look in looks if look.run]


def large_rows():
    note = 'a "quoted", {bracketed} [note]\nof two lines \\ ' * 25
    return [
        {"id": n, "question": f"What is {n}?", "answer": "x", "response": "xy"[n % 2], "note": note}
        for n in range(1500)
    ]


WRITERS = {
    "t.jsonl": write_table,
    "t.csv": write_table,
    "t.parquet": lambda path, rows: pd.DataFrame(rows).to_parquet(path, compression=None, use_dictionary=False),
    "list.json": write_json,
    "wrapped.json": lambda path, rows: write_json(path, {"info": {"a": 1, "b": {}}, "data": rows}),
    "keyed.json": lambda path, rows: write_json(
        path, {str(7000 + n): {"qas": rows[n : n + 2]} for n in range(0, 1500, 2)}
    ),
    "t.json.gz": lambda path, rows: path.write_bytes(gzip.compress(json.dumps(rows).encode())),
}


@pytest.mark.parametrize("name", WRITERS)
def test_only_the_start_of_a_large_file_is_read(tmp_path, name):
    WRITERS[name](tmp_path / name, rows := large_rows())
    seen = glance(tmp_path / name)
    assert not seen.whole and 20 <= len(seen.run) < len(rows) and "on the first" in seen.score
    assert seen.run.rows["note"].tolist() == [row["note"] for row in rows[: len(seen.run)]]
    assert seen.run.accuracy == pytest.approx(0.5, abs=0.01) and str(tmp_path / name) in seen.call


def test_the_command_prints_the_same_and_its_flags_can_be_pasted(tmp_path, capsys):
    path = str(write_table(tmp_path / "t.csv", records(问题=ASKED, 答案=TRUTH, 模型=SAID)))
    assert main(["score", path]) == 2
    flags = shlex.split(capsys.readouterr().err.partition("On the command line, add")[2].splitlines()[1])
    assert main(["info", path, *flags]) == 0
    assert repr(glance(path, columns=json.loads(flags[1]))) in capsys.readouterr().out
    assert main(["score", path, *flags, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] == 0.75
