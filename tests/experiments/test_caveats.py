"""Law: every caveat reaches every output."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import vqakit as vk
from tests.made import make_data
from vqakit.cli import main
from vqakit.runs.caveats import labelled

SIZE = 40
TRUTH = ["yes", "no"] * (SIZE // 2)
DATA = make_data([[answer] for answer in TRUTH], answer_type=list("ppqq") * (SIZE // 4))
REPLIES = dict(enumerate([*TRUTH[:30], *TRUTH[1:11]]))


def scored(replies=REPLIES, data=DATA, **options):
    return vk.score(replies, data, name="m", **options)


def with_replies(**columns):
    run = scored()
    return run.changed(replies=run.replies.assign(**columns))


def reviewed():
    (run := scored()).review.exclude([0])
    return run.reviewed()


def recorded(code, sentence):
    run = scored()
    return run.changed(header=run.header.replace(caveats={code: sentence}))


def estimated():
    data = make_data([[answer] for answer in TRUTH * 10])
    return vk.validate(lambda batch: [TRUTH[key % 2] for key in batch.question_ids], data, precision=0.1, name="m")


def lettered(benchmark, **columns):
    table = {"question": [f"Which {n}?" for n in range(4)], "options": [["cat", "dog"]] * 4, "answer": "A"}
    return scored(dict(enumerate("ABAB")), vk.load(pd.DataFrame(table | columns), benchmark=benchmark))


MAKERS = {
    "incomplete": lambda: scored(dict(list(REPLIES.items())[:30]), missing="skip"),
    "estimated": estimated,
    "subset": lambda: scored().select(range(30)),
    "judged": lambda: vk.judge(scored(), lambda prompts: ["1"] * len(prompts)),
    "reviewed": reviewed,
    "varied": lambda: scored(data=DATA.vary(vk.Condition("shouted", question=str.upper))),
    "missing": lambda: scored(dict(list(REPLIES.items())[:30]), missing="wrong"),
    "empty": lambda: scored(REPLIES | {0: ""}),
    "unread": lambda: scored(REPLIES | {0: "It is hard to tell from here."}, protocol="yes-no"),
    "unlabelled": lambda: scored(data=make_data([[answer] for answer in TRUTH[:30]] + [None] * 10)),
    "cut": lambda: with_replies(status="cut"),
    "constant": lambda: scored(dict.fromkeys(range(SIZE), "No.")),
    "file-score": lambda: with_replies(source_score=1.0),
    "fingerprints": lambda: with_replies(system_fingerprint=["a", "b"] * (SIZE // 2)),
    "sampled": lambda: recorded("sampled", "the server refused a temperature of 0"),
    "rotations": lambda: lettered("mmbench"),
    "extractor": lambda: lettered("mathvista"),
    "references": lambda: scored(data=make_data([[answer] * 3 for answer in TRUTH]), protocol="official"),
}


@pytest.fixture(scope="module", params=MAKERS)
def case(request, tmp_path_factory):
    run = MAKERS[request.param]()
    assert request.param in run.caveats
    return request.param, run, run.changed().save(tmp_path_factory.mktemp("run") / "run")


def words(text):
    """Without what each format does to marks and spaces."""
    return " ".join(re.findall(r"[a-z0-9]+", html.unescape(text).lower()))


def test_a_sound_run_has_none():
    assert scored().caveats == {}
    assert scored(dict.fromkeys(range(SIZE), "yes"), make_data([["yes"]] * SIZE)).caveats == {}


def test_a_fault_in_under_one_reply_of_a_hundred_is_only_a_note():
    run = scored(dict(enumerate(["", *(TRUTH * 5)[1:]])), make_data([[answer] for answer in TRUTH * 5]))
    assert (run.caveats, run.facts()["note"]) == ({}, "1 prediction left empty")


def test_the_sentence_is_in_every_text(case, tmp_path, capsys):
    code, run, folder = case
    table = vk.results([run])
    twin = run.changed(header=run.header.replace(id="twin"))
    diff = vk.compare(run, twin)
    outputs = {
        "summary": repr(run),
        "summary in a notebook": run._repr_html_(),
        "stored": repr(vk.open_run(folder)),
        "export": run.export(tmp_path / "run.csv").read_text("utf-8-sig"),
        "metrics": str(run.metrics().attrs["caveats"]),
        "comparison": repr(diff),
        "leaderboard": vk.analysis.leaderboard([run, twin]).to_csv(),
        "table as CSV": table.to_csv(),
    }
    formats = {"printed": repr, "LaTeX": type(table).to_latex, "Markdown": type(table).to_markdown}
    for name, write in (formats | {"HTML": type(table).to_html}).items():
        # A row names its condition, and needs no more.
        assert words(run.condition or run.caveats[code]) in words(write(table)), name
    for command in (["results", folder], ["compare", folder, folder], ["compare", folder, folder, folder]):
        assert main([*map(str, command), "--json"]) == 0
        outputs[f"{command[0]} {len(command)}"] = json.dumps(json.loads(capsys.readouterr().out), ensure_ascii=False)
    for name, text in outputs.items():
        assert words(run.caveats[code]) in words(text), name
    assert run.flags == list(run.caveats) == table.rows["flags"].item().split()
    assert f"flags/{code}" in run.scalars()


def test_the_word_is_in_every_plot_and_the_widget(case):
    code, run, _ = case
    (word,) = labelled({code: ""}, run.condition)
    plots = [(vk.plots.accuracy, run), (vk.plots.protocols, run), (vk.plots.error_kinds, run)]
    for draw, source in [*plots, (vk.plots.comparison, vk.compare(run, run))]:
        ax = draw(source, ax=Figure().add_subplot())
        text = " ".join(each.get_text() for each in [*ax.texts, ax.xaxis.label] if isinstance(each, Text))
        assert any(shown in text for shown in (word, code, code.removesuffix("d"))), draw.__name__
    bundle = vk.browse(run)._repr_mimebundle_()
    assert word in str(bundle)


def test_the_report_and_the_json_of_a_run_have_every_sentence(tmp_path, capsys):
    run = with_replies(status="cut", source_score=0.5, system_fingerprint=["a", "b"] * (SIZE // 2)).select(range(30))
    folder = run.with_caveat("sampled", "the server refused a temperature of 0").save(tmp_path / "run")
    run = vk.open_run(folder)
    assert main(["report", str(folder), "--out", str(tmp_path / "run.html"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["caveats"] == run.caveats
    assert len(run.caveats) == 5
    vk.write_report(vk.results([run]), tmp_path / "table.html")
    for name in ("run.html", "table.html"):
        page = words((tmp_path / name).read_text("utf-8").partition("<details>")[0])
        assert all(words(sentence) in page for sentence in run.caveats.values()), name


def test_two_prompts_in_one_column_are_a_caveat():
    def asked(name, prompt):
        run = scored()
        return run.changed(header=run.header.with_setup(name=name, prompt=prompt))

    table = vk.results([asked("a", "{question} Be brief."), asked("b", "{question} Think first."), asked("c", None)])
    assert table.rows["flags"].tolist() == ["prompts", "prompts", ""]
    assert "not all asked with the same prompt" in table.to_latex()


def test_a_caption_says_which_run_has_which_sentence():
    runs = {f"m{share}": with_replies(status=np.where(np.arange(SIZE) < share, "cut", "ok")) for share in (4, 20)}
    expected = "(c) Cut, for m4: 4 replies cut at the token limit (10%); m20: 20 replies cut at the token limit (50%)."
    assert expected in vk.results(runs).caption()
