"""Several reviewers, rotated options, adopting twice, and saved copies."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from tests.made import make_data, make_run
from tests.runs.test_review import pets
from tests.widgets.runs import rotated_run

STORED = Path(__file__).parents[1] / "stored"


def colours(options, reply="B"):
    table = {"question_id": [0], "question": ["Which?"], "options": [options], "answer": ["ABC"[options.index("red")]]}
    return vk.score({0: reply}, vk.load(pd.DataFrame(table)))


def test_each_reviewer_has_one_verdict_and_a_question_has_their_mean(tmp_path):
    run = vk.open_run(pets().save(tmp_path / "run"))
    run.review.mark([0, 1], 0, by="first")
    run.review.mark(1, 1, by="second")
    run.review.mark(1, 0.5, by="first")
    run.review.withdraw(1)
    again = vk.open_run(tmp_path / "run")
    assert again.review.by_reviewer.iloc[:, :3].to_numpy().tolist() == [
        [0, "first", 0],
        [1, "first", 0.5],
        [1, "second", 1],
    ]
    assert again.reviewed().rows["score"].tolist() == [0, 0.75, 1]
    run.review.withdraw(1, by="second")
    assert again.review.of(1)["verdict"] == 0.5
    assert pets().review.by_reviewer.empty


def test_a_verdict_of_format_2_keeps_its_meaning(tmp_path):
    folder = shutil.copytree(STORED / "run-2", tmp_path / "run")
    lines = (folder / "review.jsonl").read_text().splitlines()
    second = json.loads(lines[3]) | {"id": "second", "who": "another", "value": 1.0}
    (folder / "review.jsonl").write_text("\n".join([*lines, json.dumps(second)]))
    review = vk.open_run(folder).review
    assert review.of(101)["verdict"] == 1
    review.mark(101, 0, by="third")
    assert review.of(101)["verdict"] == 0.5
    review.withdraw(101)
    assert vk.open_run(folder).review.by_reviewer["reviewer"].tolist() == ["third"]


@pytest.mark.parametrize(
    "edit", [bytes.rstrip, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n").rstrip()], ids=["cut", "notepad"]
)
def test_a_journal_that_an_editor_saved_loses_nothing(tmp_path, edit):
    run = vk.open_run(pets().save(tmp_path / "run"))
    for number in (0, 1):
        run.review.mark(number, 0.5)
    path = tmp_path / "run/review.jsonl"
    path.write_bytes(edit(path.read_bytes()))
    assert len(vk.open_run(tmp_path / "run").review.rows) == 2
    run.review.mark(2, 0)
    assert vk.open_run(tmp_path / "run").review.rows["verdict"].tolist() == [0.5, 0.5, 0]


@pytest.mark.parametrize("through", [None, "r.csv", "r.xlsx"])
def test_adopting_again_brings_what_has_changed_and_leaves_what_was_decided_here(tmp_path, through):
    run, other = pets(), pets()

    def adopt():
        other.review.adopt(run.review.export(tmp_path / through, overwrite=True) if through else run)

    run.review.mark([0, 1], 0, by="first")
    run.review.mark(0, 1, by="second")
    run.review.correct(1, "calf")
    run.review.correct(2, "wolf")
    run.review.exclude(2)
    adopt()
    other.review.correct(2, "vixen")
    run.review.mark(0, 0.5, by="first")
    run.review.withdraw(1, by="first")
    run.review.correct(1, "cow")
    run.review.correct(2, "dog")
    run.review.withdraw(2, "exclusion")
    adopt()
    rows = other.review.rows.fillna({"verdict": -1})[["verdict", "answers", "excluded"]]
    assert rows.to_numpy().tolist() == [[0.75, None, False], [-1, ["cow"], False], [-1, ["vixen"], False]]
    other.review.withdraw(1)
    adopt()
    assert other.review.of(1)["answers"] is None


@pytest.mark.parametrize("spell", [str.upper, lambda name: name.replace("_", " ").title()])
def test_the_headers_of_an_exported_review_may_be_spelled_otherwise(tmp_path, spell):
    run, other = pets(), pets()
    run.review.mark(1, 0.5, by="first")
    pd.read_csv(run.review.export(tmp_path / "a.csv")).rename(columns=spell).to_csv(tmp_path / "b.csv", index=False)
    other.review.adopt(tmp_path / "b.csv")
    assert other.review.by_reviewer.equals(run.review.by_reviewer)


@pytest.mark.parametrize("through", ["run", "file", "folder"])
def test_a_correction_follows_its_option_and_a_verdict_on_a_letter_stays_behind(tmp_path, through):
    run, other = colours(["red", "green", "blue"]), colours(["blue", "red", "green"])
    run.review.correct(0, "b")
    run.review.mark(0, 1)
    if through == "folder":
        other = vk.open_run(other.save(run.save(tmp_path / "run"), overwrite=True))
    else:
        other.review.adopt(run if through == "run" else run.review.export(tmp_path / "a.csv"))
    assert (other.review.of(0)["answers"], other.review.of(0)["verdict"], other.reviewed().accuracy) == (["C"], None, 0)


def test_a_correction_of_format_2_follows_its_option_through_overwrites_until_it_is_withdrawn(tmp_path):
    run = colours(["red", "green", "blue"])
    run.review.correct(0, "b")
    journal = run.save(tmp_path / "run") / "review.jsonl"
    journal.write_text(journal.read_text().replace(',"option_texts":["green"]', ""))
    assert "green" not in journal.read_text()
    for options, letter in [(["blue", "red", "green"], ["C"]), (["red", "blue"], None), (["green", "red"], ["A"])]:
        opened = vk.open_run(colours(options).save(run.folder, overwrite=True))
        assert opened.review.of(0)["answers"] == letter
    opened.review.withdraw(0)
    assert vk.open_run(colours(["red", "green"]).save(run.folder, overwrite=True)).review.rows.empty


def test_all_rotations_of_a_question_are_reviewed_together():
    run = rotated_run(["green"] * 3, ["red", "red", "blue"], ["red"] * 3)
    run.review.correct(1_000_001, "A")
    assert run.review.rows["answers"].tolist() == [["B"], ["A"], ["C"]]
    assert run.reviewed().accuracy == pytest.approx(2 / 3)
    run.review.mark(2, 1)
    run.review.exclude(2_000_003)
    assert (run.reviewed().accuracy, len(run.reviewed())) == (1, 6)
    assert run.review.counts() == {"verdict": 1, "correction": 1, "exclusion": 1}
    assert run.review.by_reviewer["question_id"].tolist() == [2]
    run.review.withdraw([1, 1_000_002, 3])
    assert run.review.rows.empty


def test_the_entries_of_a_saved_copy_are_the_current_review_of_its_own_questions():
    run = pets()
    run.tags.set_note(0, "deleted secret")
    run.tags.set_note(0, "")
    run.tags.set_note(1, "earlier secret")
    run.tags.set_note(1, "kept")
    run.tags.set_note(2, "another secret")
    run.tags.add([0, 2], "both")
    run.tags.add(2, "secret tag")
    run.review.mark([0, 1, 2], 0.5, by="first")
    run.review.withdraw(0, by="first")
    run.review.sample(3)
    entries = run.select([0, 1]).review.state.current_entries()
    assert sorted((entry["kind"], entry["value"], entry["question_ids"]) for entry in entries) == [
        ("note", "kept", ["1"]),
        ("tag", "both", ["0"]),
        ("verdict", 0.5, ["1"]),
    ]
    assert "secret" not in json.dumps(entries)
    copy = pets()
    copy.review.state.journals.review.add(run.review.state.current_entries())
    assert copy.review.rows.equals(run.review.rows)
    assert copy.tags.rows.equals(run.tags.rows)
    assert copy.review.sampled == run.review.sampled


def test_a_sample_shrinks_as_far_as_it_has_not_been_judged():
    run = make_run(["a", "b"] * 50, [["a"]] * 100)
    drawn = run.review.sample(50)
    assert run.review.sample(20) == run.review.sampled == drawn[:20]
    run.review.mark(drawn[:12], 1)
    run.review.sample(5)
    assert run.review.sampled == drawn[:12]
    assert run.review.sample(50) == run.review.sampled == drawn


def test_two_people_typing_in_one_note_leave_no_fragments(tmp_path):
    writers = [vk.open_run(pets().save(tmp_path / "run")).tags, vk.open_run(tmp_path / "run").tags]
    seen, words = ["", ""], ["the cat is hidden", "no, look left"]
    for turn in np.random.default_rng(0).permutation([0] * len(words[0]) + [1] * len(words[1])):
        start = "\n\n" if seen[turn] and not any(part[0] == words[turn][0] for part in seen[turn].split("\n\n")) else ""
        typed = next((part for part in seen[turn].split("\n\n") if part[:1] == words[turn][0]), "")
        writers[turn].set_note(0, seen[turn] + start + words[turn][len(typed)])
        seen[turn] = writers[turn].of(0)[1]
    assert sorted(writers[0].of(0)[1].split("\n\n")) == sorted(words)


def test_exclusions_corrections_tags_and_notes_keep_their_credit_in_a_saved_copy(tmp_path):
    run = pets()
    run.review.exclude([0, 1], by="first")
    run.review.exclude(0, by="second")
    run.review.correct(2, "wolf", by="first")
    run.review.withdraw([0, 1, 2], by="second")
    run.tags.add(0, "dark", by="second")
    run.tags.set_note(0, "theirs", by="first")
    run.tags.set_note(0, "theirs\n\nmine", by="second")
    for each in (run, vk.open_run(run.select([0, 1, 2]).save(tmp_path / "run"))):
        assert each.review.rows[["excluded", "who"]].to_numpy().tolist() == [[1, "first"], [1, "first"], [0, "first"]]
        assert each.tags.by_reviewer.to_numpy().tolist() == [
            [0, "first", [], "theirs"],
            [0, "second", ["dark"], "mine"],
        ]


def test_an_exclusion_of_an_older_format_is_anybodys_to_withdraw(tmp_path):
    review = vk.open_run(shutil.copytree(STORED / "run-2", tmp_path / "run")).review
    review.exclude(115, by="second")
    review.withdraw(115, by="third")
    assert (review.of(115)["excluded"], review.of(115)["who"]) == (True, "second")
    review.withdraw(115, by="second")
    assert not review.of(115)["excluded"]


def agents(*replies):
    ids = ["007", "08", "1e3"]
    return vk.score(dict(zip(ids, replies, strict=True)), make_data([["a"]] * 3, question_id=ids), protocol="exact")


def through_a_spreadsheet(run, folder, without=()):
    """Whatever spells a number becomes one."""
    table = pd.read_csv(run.review.export(folder / "review.csv"))
    table.drop(columns=list(without)).to_excel(folder / "review.xlsx", index=False)
    return folder / "review.xlsx"


def test_a_spreadsheet_that_turns_007_into_7_loses_no_verdict_and_moves_none(tmp_path):
    run = agents("007", "1.50", "02")
    run.review.mark(["007", "08", "1e3"], 1)
    other = agents("007", "1.50", "2")
    adopted = other.review.adopt(through_a_spreadsheet(run, tmp_path))
    assert other.review.rows["question_id"].tolist() == ["007", "08"]
    assert repr(adopted) == "Adopted 2 changes. Verdicts on 1 question are about other replies (1e3)."
    assert agents("007", "1.50", "02").select(["08"]).review.adopt(run).not_in_run == ["007", "1e3"]


def test_without_its_keys_a_rewritten_id_is_found_and_a_rewritten_reply_is_refused(tmp_path):
    run = agents("007", "1.50", "3")
    run.review.mark(["007", "08", "1e3"], 1)
    file = through_a_spreadsheet(run, tmp_path, without=["key"])
    with pytest.raises(vk.InputError, match="'7' where this run has '007'"):
        agents("007", "1.50", "3").review.adopt(file)
    other = agents("7", "1.5", "3")
    other.review.adopt(file)
    assert len(other.review.rows) == 3
