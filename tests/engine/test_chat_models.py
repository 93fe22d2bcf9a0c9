"""Requests, `vk.chat_model` and `vk.ChatModel`."""

import asyncio
import pickle
import threading

import pandas as pd
import pytest
from PIL import Image

import vqakit as vk
from tests.made import make_data
from vqakit.models.stages import run_stages
from vqakit.runs.store import grades_file, lazy_table, tables

COLOURS = {"red": (255, 0, 0), "blue": (0, 0, 255)}


@pytest.fixture
def pictured(tmp_path):
    for name, colour in COLOURS.items():
        Image.new("RGB", (8, 6), colour).save(tmp_path / f"{name}.png")
    table = {
        "question": ["Colour?", "Again?", "Is <image 2> like <image 1>?"],
        "images": [["red.png"], ["red.png"], ["red.png", "blue.png"]],
        "answer": ["red", "red", "no"],
    }
    return lambda **options: vk.load(pd.DataFrame(table), images=tmp_path, **options)


def shown(messages):
    """Each message as its role and its parts, with a picture by its colour."""
    names = {colour: name for name, colour in COLOURS.items()}
    return [
        [each["role"], *(part.get("text") or names[part["image"].getpixel((0, 0))] for part in each["content"])]
        for each in messages
    ]


def test_a_request_has_the_prompt_with_each_picture_in_its_place(pictured):
    request = pictured(benchmark=vk.Benchmark("mine", prompt="{question}", max_tokens=9)).request(2)
    assert shown(request.messages) == [["user", "Is <image 2>", "blue", " like <image 1>", "red", "?"]]
    assert (request.question_id, request.max_tokens, request.seed, request.tools) == (2, 9, None, ())
    assert shown(pickle.loads(pickle.dumps(pictured().request(0))).messages)[0][1] == "red"


def test_the_run_keeps_what_was_sent_and_all_of_the_reply(pictured, tmp_path):
    sent = {}

    def answer(request):
        sent[request.question_id] = shown(request.messages)
        request.messages[0]["content"].clear()
        return vk.Reply("Red.", reasoning="Look.", confidence=0.5, reply_tokens=2, columns={"tries": 2, "score": [1]})

    vk.validate(vk.chat_model(answer), pictured(), out=tmp_path / "run")
    run = vk.open_run(tmp_path / "run", data=pictured())
    for question_id, messages in sent.items():
        assert shown(run.transcript(question_id)) == [*messages, ["assistant", "Red."]]
    row = run.rows.iloc[0]
    assert row[["score", "reasoning", "confidence", "tries", "reply_score"]].tolist() == [1, "Look.", 0.5, 2, [1]]
    assert list(vk.open_run(run.save(tmp_path / "copy")).rows) == list(run.rows)


def test_a_picture_that_one_request_changes_is_whole_for_the_next(pictured):
    def answer(request):
        picture = next(part["image"] for part in request.messages[0]["content"] if "image" in part)
        width = picture.width
        picture.thumbnail((2, 2))
        return str(width)

    assert vk.validate(vk.chat_model(answer), pictured()).rows["prediction"].tolist() == ["8"] * 3


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (lambda row: row["question"], ["red", "Colour?"]),
        (lambda row: [{"type": "text", "text": "See"}, {"type": "image"}], ["See", "red"]),
        (lambda row: [{"type": "image", "image": row["images"][0]}], ["red"]),
        (lambda row: [{"type": "image", "image": Image.new("RGB", (4, 4), "blue")}], ["blue"]),
    ],
)
def test_a_benchmark_may_write_the_messages_and_is_never_asked_blind(pictured, content, expected):
    def messages(row):
        assert "answers" not in row
        return [{"role": "system", "content": "Be brief."}, {"role": "user", "content": content(row)}]

    data = pictured(benchmark=vk.Benchmark("mine", messages=messages))
    assert shown(data.request(0).messages) == [["system", "Be brief."], ["user", *expected]]
    assert not data.vary(vk.conditions.no_image()).request(0).media
    run = vk.validate(vk.chat_model(lambda request: "red"), data)
    assert [each["role"] for each in run.transcript(0)] == ["system", "user", "assistant"]


def test_an_async_function_overlaps_its_requests_on_one_loop_in_every_job():
    loops, meeting = set(), asyncio.Barrier(4)

    async def answer(request):
        loops.add(asyncio.get_running_loop())
        await asyncio.wait_for(meeting.wait(), 30)
        return "a"

    for _ in range(2):
        assert vk.validate(vk.chat_model(answer, concurrency=4), make_data([["a"]] * 8)).accuracy == 1
    assert len(loops) == 1


def test_an_exception_names_its_question_and_keeps_the_replies_before_it():
    with pytest.raises(ZeroDivisionError, match="question 2") as caught:
        vk.validate(vk.chat_model(lambda request: str(1 / (request.question_id - 2))), make_data([["a"]] * 4))
    assert len(caught.value.run) == 2


class Backwards(vk.ChatModel):
    details = {"version": 1}  # noqa: RUF012

    def __init__(self, choose=reversed):
        self.choose = choose

    def generate(self, requests):
        for request in self.choose(list(requests)):
            yield request, f"answer {request.question_id}"


def test_an_engine_may_reply_in_any_order_and_serves_wherever_a_model_does(pictured):
    run = vk.validate(Backwards(), make_data([[f"answer {number}"] for number in range(5)]), batch_size=2)
    assert (run.accuracy, run.rows["batch"].tolist()) == (1, [0, 0, 1, 1, 2])
    assert vk.ask(Backwards(), "What?", Image.new("RGB", (4, 4))).text == "answer 0"
    assert vk.occlusion(Backwards(), pictured(), 1, grid=2).values.tolist() == [[0, 0], [0, 0]]
    assert vk.validate(lambda batch: Backwards()(batch), pictured()).transcript(1)[0]["role"] == "user"
    assert vk.judge(vk.validate(Backwards(), pictured()), vk.chat_model(lambda request: "Score: 1")).accuracy == 1


@pytest.mark.parametrize(
    ("choose", "message"),
    [(lambda all: all[1:], "without a reply to 1 request"), (lambda all: all * 2, "second reply")],
)
def test_every_request_gets_exactly_one_reply(choose, message):
    with pytest.raises(vk.InputError, match=message):
        vk.validate(Backwards(choose), make_data([["a"]] * 3))


@pytest.mark.parametrize("reply", [None, 3, lambda: vk.Reply("a", "done"), lambda: vk.Reply("a", columns={"x": len})])
def test_what_is_no_reply_is_refused(reply):
    with pytest.raises(vk.InputError, match="repl"):
        vk.validate(vk.chat_model(lambda request: reply() if callable(reply) else reply), make_data([["a"]]))


@pytest.mark.parametrize(
    "condition", [vk.conditions.no_image(), vk.conditions.blur(2), vk.Condition("up", question=str.upper)]
)
def test_a_condition_that_changes_nothing_the_model_reads_is_refused(pictured, condition):
    data = pictured().vary(condition)
    for model in (
        lambda batch: [str(batch.image_ids)] * len(batch),
        vk.chat_model(lambda request: str(request.question_id)),
    ):
        with pytest.raises(vk.InputError, match="does not reach"):
            vk.validate(model, data)
    assert vk.validate(lambda batch: batch.questions, data).complete, "a blind model is a baseline"


def test_a_judges_prompt_may_name_a_column_and_no_unknown_one():
    run = vk.score({0: "x", 1: "x"}, make_data([["a"]] * 2, questions=["Q?"] * 2, rubric=["Score: 1", "Score: 0"]))
    echo = vk.chat_model(lambda request: request.messages[0]["content"][0]["text"].split('"')[-2])
    assert vk.judge(run, echo, prompt="{references} {reply} {rubric}").rows["score"].tolist() == [1, 0]
    with pytest.raises(vk.InputError, match="rubrik"):
        vk.judge(run, echo, prompt="{references} {reply} {rubrik}")


def test_what_is_prepared_ahead_stays_under_the_limit_on_bytes():
    held, lock = [0], threading.Lock()

    def change(by):
        with lock:
            held.append(held[-1] + by)

    items = [list(range(start, start + 40)) for start in range(0, 400, 40)]
    stages = run_stages(
        items, lambda piece: change(len(piece)), lambda piece, _: change(-len(piece)), 8, weigh=len, read_ahead=50
    )
    assert [each for piece, _ in stages for each in piece] == list(range(400))
    assert 10 < max(held) <= 50


def test_a_halved_batch_grows_again():
    sizes = []

    def model(batch):
        if 0 in batch.question_ids and len(batch) > 2:
            raise MemoryError
        sizes.append(len(batch))
        return ["a"] * len(batch)

    assert vk.validate(model, make_data([["a"]] * 200), batch_size=8).complete
    assert (sizes[0], sizes[-1]) == (2, 8)


def test_long_text_stays_on_disk_until_it_is_wanted(monkeypatch, tmp_path):
    data = make_data([[f"reply {number}"] if number % 3 else ["no"] for number in range(50)])
    model = vk.chat_model(lambda request: vk.Reply(f"reply {request.question_id}", latency=1), {"version": 1})
    expected = vk.validate(model, data, protocol="exact", batch_size=7)
    for module in (tables, grades_file):
        monkeypatch.setattr(module, "MOST_TEXT_HELD", 100)
    monkeypatch.setattr(lazy_table, "_CHUNK_BYTES", 2000)
    monkeypatch.setattr("vqakit.runs.store.recorder.PART_ROWS", 8)
    vk.validate(model, data, protocol="exact", batch_size=7, batches=3, out=tmp_path / "run")
    for run in (
        vk.validate(model, data, protocol="exact", batch_size=7, out=tmp_path / "run"),
        vk.open_run(tmp_path / "run"),
    ):
        assert (run.accuracy, run.complete, run.prompt(7)) == (expected.accuracy, True, expected.prompt(7))
        assert run.lazy_replies.on_disk and run.lazy_grades.on_disk
        assert run.select([40, 3]).rows["prediction"].tolist() == ["reply 3", "reply 40"]
        pd.testing.assert_frame_equal(run.rows, expected.rows)
    pd.testing.assert_frame_equal(
        vk.open_run(vk.open_run(tmp_path / "run").save(tmp_path / "copy")).rows, expected.rows
    )
