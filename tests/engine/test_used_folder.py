"""Law 1: a call into a used folder is refused, or gives what it gives in an empty one."""

import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from PIL import Image, ImageOps

import vqakit as vk
from tests.engine.models import Reader
from tests.made import make_data

SIZE = 6
SOME = st.sets(st.integers(0, SIZE - 1), min_size=1, max_size=3)
COMPARED = ["question_id", "question", "answers", "level", "prediction", "score", "reply_status"]


class World:
    """What a user edits between two calls. A reply depends on every part of its request."""

    def __init__(self, folder):
        self.folder = folder
        self.questions = [f"What is {number}?" for number in range(SIZE)]
        self.answers = ["0"] * SIZE
        self.levels = [0] * SIZE
        self.inverted = set()
        self.condition = None
        self.prompt = "{question}"
        self.limit = 30
        self.seed = None
        self.version = 0
        self.kind = "chat"
        self.lenient = False
        self.extracts = False
        self.asked = 0
        self.interrupt_at = None
        for number in range(SIZE):
            self.paint(number, 0)

    def paint(self, number, green):
        Image.new("RGB", (4, 4), (number, green, 0)).save(self.folder / f"{number}.png")

    def data(self):
        table = {"question": self.questions, "answer": self.answers, "level": self.levels}
        table["image"] = [f"{number}.png" for number in range(SIZE)]
        benchmark = vk.Benchmark("mine", prompt=self.prompt, max_tokens=self.limit)
        data = vk.load(pd.DataFrame(table), images=self.folder, benchmark=benchmark)
        conditions = {"own": vk.Condition("own", image=self.invert), "grey": vk.conditions.greyscale()}
        return data.vary(conditions[self.condition]) if self.condition else data

    def invert(self, image):
        return ImageOps.invert(image) if image.getpixel((0, 0))[0] in self.inverted else image

    def reply(self, request, level=0):
        if self.asked == self.interrupt_at:
            raise KeyboardInterrupt
        self.asked += 1
        picture, text = request.messages[-1]["content"]
        seen = [picture["image"].getpixel((0, 0)), text["text"], request.max_tokens, request.seed, self.version, level]
        return f"{len(str(seen)) % 2} {seen}"

    def model(self):
        if self.kind == "chat":
            return vk.chat_model(self.reply, {"version": self.version})

        def of_batch(batch):
            levels = batch.rows["level"].tolist() if self.kind == "rows" else [0] * len(batch)
            return list(map(self.reply, batch.requests, levels))

        of_batch.details = {"version": self.version}
        return of_batch

    def options(self):
        def scorer(rows):
            return (rows["prediction"].str[0] == rows["answers"].str[0]) | self.lenient

        extract = (lambda reply: reply[::-1]) if self.extracts else None
        return {"protocol": scorer, "extract": extract, "batch_size": 2, "workers": 0, "progress": False}

    def validate(self, out, **more):
        return vk.validate(self.model(), self.data(), out=out, seed=self.seed, **self.options(), **more)


class UsedFolder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.world = World(self.root)
        self.out = self.root / "sweep/model/data/plain"
        self.stored_version = None

    def teardown(self):
        shutil.rmtree(self.root)

    @initialize(kind=st.sampled_from(["chat", "batch", "rows"]), condition=st.sampled_from([None, None, "own", "grey"]))
    def begin(self, kind, condition):
        self.world.kind = kind
        self.world.condition = condition
        self.call(False, None)

    @rule(which=SOME, column=st.sampled_from(["questions", "answers", "levels"]), resume=st.booleans())
    def edit_data(self, which, column, resume):
        cells = getattr(self.world, column)
        for number in which:
            cells[number] = {"questions": f"{cells[number]}?", "answers": "1", "levels": 1}[column]
        refused = self.call(resume, None)
        is_request = column == "questions" or (column == "levels" and self.world.kind == "rows")
        assert is_request or not refused or self.was_stale

    @rule(which=SOME, green=st.integers(0, 2), resume=st.booleans())
    def edit_images(self, which, green, resume):
        for number in which:
            self.world.paint(number, green)
        self.call(resume, None)

    @rule(
        change=st.one_of(
            st.tuples(st.just("inverted"), SOME),
            st.tuples(st.just("condition"), st.sampled_from([None, "own", "grey"])),
            st.tuples(st.just("prompt"), st.sampled_from(["{question}", "Say: {question}"])),
            st.tuples(st.just("limit"), st.sampled_from([2, 30])),
            st.tuples(st.just("seed"), st.sampled_from([None, 1])),
            st.tuples(st.just("version"), st.integers(0, 1)),
            st.tuples(st.sampled_from(["lenient", "extracts"]), st.booleans()),
        ),
        resume=st.booleans(),
        interrupt_after=st.none() | st.integers(0, 3),
    )
    def edit_call(self, change, resume, interrupt_after):
        setattr(self.world, *change)
        self.call(resume, interrupt_after)

    @rule(interrupt_after=st.none() | st.integers(0, 4))
    def start_again(self, interrupt_after):
        self.call(False, interrupt_after, overwrite=True)

    @rule()
    def sweep(self):
        world = self.world
        if world.condition or world.seed:
            return
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            vk.sweep({"model": world.model()}, {"data": world.data()}, out=self.root / "sweep", **world.options())
        if not any("cannot resume" in str(warning.message) for warning in caught):
            self.stored_version = world.version
            self.assert_fresh(vk.open_run(self.out), name="model")

    def call(self, resume, interrupt_after, **more):
        """Whether it was refused. A user vouches only for a model that has not changed."""
        world = self.world
        self.was_stale = getattr(self, "stale", False)
        resume = resume and world.version == self.stored_version
        before = {path: path.read_bytes() for path in self.out.glob("*")}
        world.interrupt_at = None if interrupt_after is None else world.asked + interrupt_after
        try:
            with warnings.catch_warnings(action="ignore"):
                run = world.validate(self.out, resume=resume, **more)
        except vk.InputError as error:
            assert "cannot resume" in str(error)
            assert {path: path.read_bytes() for path in self.out.glob("*")} == before
            self.stale = True
            return True
        finally:
            world.interrupt_at = None
        self.stale = False
        self.stored_version = world.version
        assert run.complete or interrupt_after is not None
        self.assert_fresh(run, vk.open_run(self.out))
        return False

    def assert_fresh(self, *runs, **options):
        fresh = self.world.validate(None, **options)
        for run in filter(len, runs):
            expected = fresh.rows[fresh.rows["question_id"].isin(run.rows["question_id"])].reset_index(drop=True)
            pd.testing.assert_frame_equal(run.rows[COMPARED], expected[COMPARED])
            assert run.setup == fresh.setup


TestUsedFolder = UsedFolder.TestCase
TestUsedFolder.settings = settings(max_examples=10, stateful_step_count=8)


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


@pytest.mark.parametrize("kind", ["chat", "batch"])
def test_other_references_columns_and_grading_need_no_option_and_no_model(world, tmp_path, kind):
    world.kind = kind
    first = world.validate(tmp_path / "run")
    world.answers = first.rows["prediction"].str[0].tolist()
    world.levels = [7] * SIZE
    assert world.validate(tmp_path / "run").accuracy == vk.open_run(tmp_path / "run").accuracy == 1 != first.accuracy
    assert (world.asked, vk.open_run(tmp_path / "run").rows["level"].tolist()) == (SIZE, [7] * SIZE)


def test_changed_requests_are_counted_and_only_they_are_asked_again(world, tmp_path):
    world.condition = "own"
    world.validate(tmp_path / "run")
    world.inverted = {1, 4}
    with pytest.raises(vk.InputError, match=r"(?s)2 of the 6 requests.*own condition.*\(1, 4\)") as caught:
        world.validate(tmp_path / "run")
    run = world.validate(tmp_path / "run", **caught.value.suggestions[0])
    assert (world.asked, run.reused, run.flags) == (SIZE + 2, SIZE - 2, ["varied"])


def test_a_call_that_changes_nothing_touches_no_file(world, tmp_path):
    def state():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "run").iterdir()}

    world.validate(tmp_path / "run")
    before = state()
    world.validate(tmp_path / "run")
    assert state() == before


def test_a_scorer_that_fails_leaves_the_folder_its_grades(world, tmp_path):
    accuracy = world.validate(tmp_path / "run").accuracy
    with pytest.raises(ZeroDivisionError):
        vk.validate(world.model(), world.data(), protocol=lambda rows: 1 / 0, out=tmp_path / "run")
    assert vk.open_run(tmp_path / "run").accuracy == accuracy


def test_the_cost_follows_a_mended_label(numbered, tmp_path):
    vk.validate(Reader(), numbered, out=tmp_path / "run")
    numbered.rows.at[0, "answers"] = ["6"]
    run, fresh = vk.validate(Reader(), numbered, out=tmp_path / "run"), vk.validate(Reader(), numbered)
    np.testing.assert_allclose(run.rows["cost"], fresh.rows["cost"])
    assert run.reused == 22


def test_a_transform_counts_by_what_it_makes(numbered, tmp_path):
    def model(batch):
        return [str(int(row[0])) for row in batch.features]

    model.details = {"version": 1}
    vk.validate(model, numbered, out=tmp_path / "run")
    numbered.feature_store.transform = lambda row: row
    with pytest.raises(vk.InputError, match="transform"):
        vk.validate(model, numbered, out=tmp_path / "run")
    vk.validate(model, numbered, out=tmp_path / "run", resume=True)
    numbered.feature_store.transform = lambda row: row + (row[0] == 1)
    with pytest.raises(vk.InputError, match="3 of the 23"):
        vk.validate(model, numbered, out=tmp_path / "run")


@pytest.mark.parametrize("change", [lambda w: w * 2, lambda w: -w, lambda w: w.flip(1), lambda w: w.T.contiguous()])
def test_any_change_to_a_small_part_of_large_weights_makes_another_model(tmp_path, change):
    class Large(torch.nn.Module):
        details = {"kind": "large"}  # noqa: RUF012

        def __init__(self):
            super().__init__()
            self.register_buffer("base", torch.zeros(17 * 2**20))
            self.register_buffer("adapter", torch.rand(1024, 1024, generator=torch.Generator().manual_seed(0)))

        def forward(self, batch):
            return ["a"] * len(batch)

    model, data = Large(), make_data([["a"]])
    vk.validate(model, data, out=tmp_path / "run")
    assert vk.validate(Large(), data, out=tmp_path / "run").reused == 1
    model.adapter = change(model.adapter)
    with pytest.raises(vk.InputError, match="weights"):
        vk.validate(model, data, out=tmp_path / "run")


@pytest.mark.parametrize("details", [lambda path: {"checkpoint": path}, lambda path: {"files": [Path(path)]}])
def test_paths_that_differ_only_in_their_folders_are_other_models_and_are_not_stored(tmp_path, details):
    def validate(path):
        return vk.validate(vk.chat_model(lambda request: "a", details(path)), data, out=tmp_path / "run")

    data = vk.load(pd.DataFrame({"question": ["What?"], "answer": "a"}))
    validate("/first/checkpoint-500")
    assert validate("/first/checkpoint-500").reused == 1
    assert "first" not in (tmp_path / "run/run.json").read_text()
    with pytest.raises(vk.InputError, match="checkpoint-500"):
        validate("/second/checkpoint-500")


def test_prepare_must_be_known_too(tmp_path):
    def validate(answer, details=None):
        def prepare(batch):
            return [answer] * len(batch)

        prepare.details = details
        return vk.validate(model, make_data([["a"]]), prepare=prepare, out=tmp_path / str(bool(details)))

    def model(answers):
        return answers

    model.details = {"version": 1}
    validate("a")
    with pytest.raises(vk.InputError, match="prepare"):
        validate("b")
    assert [validate("a", {"says": "a"}).reused for _ in range(2)] == [0, 1]
    with pytest.raises(vk.InputError, match="prepare"):
        validate("b", {"says": "b"})
