"""People's work is never lost."""

import shutil
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import vqakit as vk
from tests.engine.models import Reader
from tests.made import make_data, make_run, numbered_data

pytestmark = pytest.mark.filterwarnings("ignore:.*inplace")


def pets(*replies, **options):
    return make_run(list(replies or ["cat", "cow", "fox"]), [["cat"], ["dog"], ["fox"]], **options)


def test_every_view_shares_one_review_before_and_after_it_is_stored(tmp_path):
    run = pets()
    views = [run.rescore("anls"), run.select([1]), run.reviewed(), vk.compare(pets(), run, protocol="exact").after]
    for number, view in enumerate(views):
        view.tags.add(1, f"early {number}")
    run.save(tmp_path / "run")
    for number, view in enumerate(views):
        view.tags.add(1, f"late {number}")
    for each in (run, *views, vk.open_run(tmp_path / "run")):
        assert len(each.tags.of(1)[0]) == 8


def test_tags_made_under_a_monitor_without_a_folder_last(tmp_path):
    job = vk.monitor(Reader(), numbered_data(tmp_path), batch_size=4, batches=2)
    job.result().tags.add(100, "early")
    job.start()
    assert job.result().tags.names == ["early"]


@pytest.mark.parametrize(("old", "new"), [("runs/a", "runs/b"), ("runs", "results")])
def test_a_renamed_folder_is_followed_and_a_deleted_one_is_no_silent_loss(tmp_path, old, new):
    run = vk.validate(Reader(), numbered_data(tmp_path), keep="descriptor", out=tmp_path / "runs/a")
    (tmp_path / old).rename(tmp_path / new)
    run.tags.add(100, "after")
    assert not (tmp_path / old).exists()
    assert (vk.open_run(run.folder).tags.names, run.outputs("descriptor", 101)[0, 0]) == (["after"], 101)
    shutil.rmtree(run.folder)
    with pytest.raises(vk.InputError, match="Nothing was recorded"):
        run.tags.add(100, "lost")


def test_a_note_that_changed_meanwhile_is_kept_beside_the_new_one(tmp_path):
    first, second = vk.open_run(pets().save(tmp_path / "run")), vk.open_run(tmp_path / "run")
    first.tags.set_note(0, "first")
    second.tags.set_note(0, "second")
    second.tags.set_note(0, "second, reworded")
    assert first.tags.of(0)[1] == vk.open_run(tmp_path / "run").tags.of(0)[1] == "first\n\nsecond, reworded"
    first.tags.set_note(0, "both read")
    assert second.tags.of(0)[1] == "both read"
    second.tags.set_note(0, "")
    assert first.tags.rows.empty


def test_overwriting_keeps_the_review_of_what_is_still_there_and_sets_the_rest_aside(tmp_path):
    old = vk.open_run(pets().save(tmp_path / "run"))
    old.tags.add([0, 1, 2], "seen")
    old.tags.set_note(0, "old note")
    old.review.mark([0, 1], 0.5)
    old.review.correct(1, "cow")
    new = pets("cat", "calf", "fox", questions=["Question 0?", "Question 1?", "Another?"])
    new.tags.set_note(0, "new note")
    for run in (new, vk.open_run(new.save(tmp_path / "run", overwrite=True))):
        assert run.tags.rows[["question_id", "note"]].to_numpy().tolist() == [[0, "old note\n\nnew note"], [1, ""]]
        assert [run.review.of(number)["verdict"] for number in range(3)] == [0.5, None, None]
        assert run.review.of(1)["answers"] == ["cow"]
        assert run.review.set_aside[["question_id", "kind"]].to_numpy().tolist() == [["2", "tag"], ["1", "verdict"]]
    back = vk.open_run(pets().save(tmp_path / "run", overwrite=True))
    assert (len(back.tags.rows), back.review.of(1)["verdict"]) == (3, 0.5)


def test_validating_with_overwrite_keeps_the_review(tmp_path):
    data = numbered_data(tmp_path)
    vk.validate(Reader(), data, out=tmp_path / "run").tags.add(122, "last")
    assert vk.validate(Reader(2.0), data, out=tmp_path / "run", overwrite=True).tags.of(122)[0] == ["last"]


def test_a_torn_last_line_loses_only_itself(tmp_path):
    run = vk.open_run(pets().save(tmp_path / "run"))
    run.tags.add(0, "whole")
    with (tmp_path / "run/review.jsonl").open("ab") as file:
        file.write(b'{"id":"abc","kind":"ta')
    vk.open_run(tmp_path / "run").tags.add(1, "next")
    assert run.tags.names == vk.open_run(tmp_path / "run").tags.names == ["next", "whole"]


def test_tags_and_notes_are_summarised_and_exported(tmp_path):
    run = pets()
    run.tags.add([0, 1], "both")
    run.tags.add(1, "=odd")
    run.tags.set_note(1, "a cow?")
    table = run.summary("tag")
    assert table["accuracy"].to_dict() == {"=odd": 0, "both": 0.5, "(none)": 1}
    assert vk.browse(run, where=table.loc["both"]).rows["question_id"].tolist() == [0, 1]
    assert pd.read_csv(run.export(tmp_path / "a.csv")).loc[1, ["tags", "note"]].tolist() == [
        '["=odd", "both"]',
        "a cow?",
    ]
    assert pd.read_parquet(run.export(tmp_path / "a.parquet"))["tags"][1].tolist() == ["=odd", "both"]
    assert vk.score(run.export(tmp_path / "a.xlsx"), run.data).accuracy == run.accuracy


def test_the_review_changes_no_score_until_it_is_applied(tmp_path):
    run = make_run(["cat", "cow", "wolf", "bee"], [["cat"], ["dog"], ["fox"], ["ant"]])
    run.review.mark(0, 0.5)
    run.review.correct(1, ["cow", "calf"])
    run.review.exclude(2)
    run.review.mark(3, 1)
    run.review.withdraw(3)
    assert run.accuracy == 0.25
    assert run.review.rows["who"].notna().all()
    for reviewed in (
        run.reviewed(),
        run.reviewed().rescore("exact"),
        vk.open_run(run.reviewed().save(tmp_path / "run")),
    ):
        assert reviewed.rows[["question_id", "score"]].to_numpy().tolist() == [[0, 0.5], [1, 1], [3, 0]]
        assert (reviewed.flags, reviewed.facts()["reviewed"]) == (["reviewed"], "1 verdict, 1 correction, 1 exclusion")
    assert vk.compare(run, run.reviewed()).difference == pytest.approx(0.5 / 3)


def test_one_corrected_answer_gets_full_marks_where_votes_are_counted():
    run = make_run(["two"], [["3"] * 10], protocol="evalai")
    run.review.correct(0, "2")
    assert run.reviewed().accuracy == 1


@pytest.mark.parametrize("through", [None, "r.csv", "r.xlsx", "r.json", "r.parquet"])
def test_another_models_run_adopts_corrections_and_only_verdicts_on_the_same_reply(tmp_path, through):
    run, other = pets(), pets("cat", "=007", "wolf")
    run.review.mark([0, 2], 0)
    run.review.correct(1, ["=007", "None"])
    run.review.exclude(2)
    source = run.review.export(tmp_path / through) if through else run
    for _ in range(2):
        other.review.adopt(source)
    assert other.review.rows["verdict"].fillna(-1).tolist() == [0, -1, -1]
    assert other.reviewed().rows["score"].tolist() == [0, 1]
    with pytest.raises(vk.InputError, match="another data set"):
        pets(questions=["A?", "B?", "C?"]).review.adopt(source)


def test_a_sample_is_remembered_and_belongs_to_what_it_was_drawn_from(tmp_path):
    run = vk.open_run(make_run(["a", "b"] * 50, [["a"]] * 100).save(tmp_path / "run"))
    drawn = run.review.sample(10)
    assert run.review.sample(20)[:10] == drawn != sorted(drawn)
    assert len(run.select(run.rows["score"] == 0).review.sample(30, seed=1)) == 30
    assert vk.open_run(tmp_path / "run").review.sampled == run.review.sample(20)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda review: review.mark(0, 2), "from 0"),
        (lambda review: review.mark(9, 1), "not found"),
        (lambda review: review.correct(0, []), "some text"),
        (lambda review: review.sample(0), "positive"),
    ],
)
def test_a_faulty_judgement_is_refused(call, message):
    with pytest.raises(vk.InputError, match=message):
        call(pets().review)


IDS = [f"q{number}" for number in range(8)]
SOME = st.lists(st.sampled_from(IDS), min_size=1, unique=True)


class AnySequence(RuleBasedStateMachine):
    """Question n has the reference "rn". Its reply is right if n is even, and in capitals if 4 divides n."""

    def __init__(self):
        super().__init__()
        self.scratch = Path(tempfile.mkdtemp())
        self.replies = {
            key: ("R{}" if n % 4 == 0 else "r{}" if n % 2 == 0 else "wrong {}").format(n) for n, key in enumerate(IDS)
        }
        data = make_data([[f"r{number}"] for number in range(8)], question_id=IDS)

        def model(batch):
            numbers = [[float(key[1])] for key in batch.question_ids]
            return vk.Prediction(answers=[self.replies[key] for key in batch.question_ids], descriptor=numbers)

        self.run = vk.validate(model, data, batch_size=3, keep="descriptor", protocol="exact")
        self.ids, self.strict, self.folder, self.saves = set(IDS), False, None, 0
        self.tagged, self.notes, self.verdicts = set(), {}, {}

    def teardown(self):
        shutil.rmtree(self.scratch)

    @rule(by=st.sampled_from(["score", "prediction", "question_id"]), ascending=st.booleans(), renumber=st.booleans())
    def sort(self, by, ascending, renumber):
        self.run.rows.sort_values(by, ascending=ascending, ignore_index=renumber, inplace=True)

    @rule(dropped=st.sampled_from(IDS))
    def select(self, dropped):
        if self.ids != {dropped}:
            self.run, self.ids = self.run.select(self.run.rows["question_id"] != dropped), self.ids - {dropped}

    @rule(strict=st.booleans())
    def rescore(self, strict):
        self.strict = strict
        self.run = self.run.rescore((lambda rows: rows["prediction"] == rows["answers"].str[0]) if strict else "exact")

    @rule(ids=SOME, add=st.booleans())
    def tag(self, ids, add):
        (self.run.tags.add if add else self.run.tags.remove)(ids := sorted(self.ids & set(ids)), "tag")
        (self.tagged.update if add else self.tagged.difference_update)(ids)

    @rule(
        key=st.sampled_from(IDS), note=st.sampled_from(["", "one", "two\n\nlines"]), verdict=st.sampled_from([0, 0.5])
    )
    def judge(self, key, note, verdict):
        if key in self.ids:
            self.run.tags.set_note(key, note)
            self.run.review.mark(key, verdict)
            self.notes[key], self.verdicts[key] = note, verdict

    @rule(overwrite=st.booleans())
    def save(self, overwrite):
        self.saves += 1
        self.folder = self.folder if overwrite and self.folder else self.scratch / str(self.saves)
        self.run.save(self.folder, overwrite=overwrite)

    @precondition(lambda self: self.folder and self.run.folder == self.folder)
    @rule()
    def reopen(self):
        self.run = vk.open_run(self.folder)

    @invariant()
    def each_question_keeps_what_is_its_own(self):
        rows = self.run.rows
        assert set(rows["question_id"]) == self.ids
        for row, descriptor in zip(rows.itertuples(), self.run.outputs("descriptor"), strict=True):
            key, number = row.question_id, int(row.question_id[1])
            assert (row.answers, row.prediction, descriptor[0]) == ([f"r{number}"], self.replies[key], number)
            assert row.score == (number % 4 == 2 if self.strict else number % 2 == 0)
            assert self.run.tags.of(key) == (["tag"] * (key in self.tagged), self.notes.get(key, ""))
            assert self.run.review.of(key)["verdict"] == self.verdicts.get(key)
        assert self.run.accuracy == rows["score"].mean()


TestAnySequence = AnySequence.TestCase
TestAnySequence.settings = settings(max_examples=20, stateful_step_count=14)
