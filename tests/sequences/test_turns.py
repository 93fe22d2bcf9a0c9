"""Dialogues, examples and tools."""

import json

import pandas as pd
import pytest
from PIL import Image

import vqakit as vk
from tests.engine.test_chat_models import COLOURS, shown
from tests.served.server import Server, completion


@pytest.fixture
def load(tmp_path):
    for name, colour in COLOURS.items():
        Image.new("RGB", (40, 20), colour).save(tmp_path / f"{name}.png")
    Image.new("RGB", (40, 20), COLOURS["red"]).save(tmp_path / "copy.png")
    return lambda **table: vk.load(pd.DataFrame(table), images=tmp_path)


def test_a_turn_is_asked_after_the_earlier_ones_with_each_image_in_its_place(load):
    data = load(question=["And this?"], answer="blue", images=[["red.png", "blue.png"]])
    history = [["system", "Be brief."], ["user", "<image>\nColour?"], ["assistant", "red"]]
    data.rows["history"] = json.dumps([{"role": role, "content": text} for role, text in history])
    data = data.vary(vk.conditions.prompt("{question}"))
    assert shown(data.request(0).messages) == [
        history[0],
        ["user", "red", "Colour?"],
        history[2],
        ["user", "blue", "And this?"],
    ]
    alone = data.vary(vk.conditions.no_history())
    assert shown(alone.request(0).messages) == [history[0], ["user", "red", "blue", "And this?"]]
    data.rows["question"] = "And <image> this?"
    alone = data.vary(vk.conditions.no_history())
    assert shown(alone.request(0).messages) == [history[0], ["user", "red", "And ", "blue", " this?"]]
    with pytest.raises(vk.InputError, match=r"batch\.requests"):
        vk.validate(lambda batch: batch.prompts, data)


def test_examples_are_never_about_the_questions_image_under_any_name(load):
    train = load(question=["Red?", "Blue?"], answer=["yes", "sure"], image=["copy.png", "blue.png"])
    data = load(question=["First?", "Second?"], answer="a", image=["red.png", "blue.png"])
    data = data.vary(vk.conditions.prompt("{question}")).vary(vk.conditions.few_shot(train, k=1))
    run = vk.validate(vk.chat_model(lambda request: str(len(request.messages))), data)
    assert shown(run.transcript(0))[:3] == [["user", "blue", "Blue?"], ["assistant", "sure"], ["user", "red", "First?"]]
    assert shown(run.transcript(1))[:2] == [["user", "red", "Red?"], ["assistant", "yes"]]
    assert run.rows["image_id"].tolist() == ["red.png", "blue.png"]
    with pytest.raises(vk.InputError, match="too few examples"):
        data.plain.vary(vk.conditions.few_shot(train, k=2)).request(0)


def call(name, **arguments):
    return vk.Reply("", reply_tokens=1, tool_calls=[{"function": {"name": name, "arguments": arguments}}])


def add(first: int, second: int = 1) -> int:
    """Add two numbers."""
    return first + second


def scripted(*replies):
    def reply(request):
        step = sum(message["role"] == "assistant" for message in request.messages)
        return (
            replies[step]
            if step < len(replies)
            else vk.Reply(request.messages[-1]["content"][0]["text"], reply_tokens=1)
        )

    return vk.chat_model(reply, {"version": 1})


def test_a_model_calls_tools_until_it_answers_and_the_run_keeps_each_step(load, tmp_path):
    data = load(question=["Sum?"], answer="5", image="red.png")
    steps = [call("zoom", left=0, top=0, right=0.5, bottom=0.5), call("add", first=2, second="3")]
    for _ in range(2):
        run = vk.validate(vk.with_tools(scripted(*steps), [vk.tools.zoom, add]), data, out=tmp_path / "run")
    assert (run.accuracy, run.reused, run.rows["tool_calls"][0], run.rows["reply_tokens"][0]) == (1, 1, 2, 3)
    transcript = vk.open_run(tmp_path / "run").transcript(0)
    assert [message["role"] for message in transcript] == ["user", *["assistant", "tool"] * 2, "assistant"]
    assert transcript[2]["content"][1]["image"].size == (20, 10)


@pytest.mark.parametrize(
    ("step", "told"),
    [
        (call("eval", source="1"), "no tool 'eval'"),
        (call("add", first="x"), "Expected `int`"),
        (call("zoom", left=0, top=0, right=9, bottom=9), "fractions"),
    ],
)
def test_what_goes_wrong_in_a_call_goes_back_to_the_model(load, step, told):
    run = vk.validate(
        vk.with_tools(scripted(step), [vk.tools.zoom, add]), load(question=["Sum?"], answer="5", image="red.png")
    )
    assert told in run.transcript(0)[-1]["content"][0]["text"]


def test_a_reply_that_runs_out_of_steps_is_cut():
    run = vk.validate(
        vk.with_tools(scripted(*[call("add", first=1)] * 9), [add], max_steps=3),
        vk.load(pd.DataFrame({"question": ["One?", "Two?"], "answer": "2"})),
    )
    assert run.rows[["reply_status", "score", "tool_calls"]].to_numpy().tolist() == [["cut", 0, 2]] * 2


def test_a_server_is_told_of_the_tools_and_gets_their_pictures_from_the_user(load):
    arguments = json.dumps({"left": 0, "top": 0, "right": 1, "bottom": 0.5})
    zooming = completion(
        None, "tool_calls", tool_calls=[{"id": "c1", "function": {"name": "zoom", "arguments": arguments}}]
    )
    with Server(lambda request: "red" if len(request.body["messages"]) > 1 else zooming) as server:
        model = vk.with_tools(vk.load_model("openai:tiny", base_url=server.url, check_images=False), [vk.tools.zoom])
        assert vk.validate(model, load(question=["Colour?"], answer="red", image="red.png")).accuracy == 1
    body = server.requests[-1].body
    _, asked, result, picture = body["messages"]
    assert body["tools"][0]["function"]["parameters"]["required"] == ["left", "top", "right", "bottom"]
    assert (asked["tool_calls"][0]["function"]["arguments"], result["tool_call_id"]) == (arguments, "c1")
    assert (type(result["content"]), picture["role"], picture["content"][0]["type"]) == (str, "user", "image_url")


def test_a_call_may_have_its_arguments_as_json_text_as_an_sdk_gives_them():
    def add(first: int, second: int) -> int:
        """Add two numbers."""
        return first + second

    def model(request):
        last = request.messages[-1]
        call = {"id": "a", "function": {"name": "add", "arguments": '{"first": 2, "second": 3}'}}
        return last["content"][0]["text"] if last["role"] == "tool" else vk.Reply("", tool_calls=[call])

    data = vk.load([{"question": "2 + 3?", "answer": "5"}])
    assert vk.validate(vk.with_tools(vk.chat_model(model), [add]), data).accuracy == 1


def test_a_system_message_beside_the_conversation_is_sent():
    turns = [{"from": "human", "value": "Colour?"}, {"from": "gpt", "value": "rouge"}]
    system, _ = vk.load([{"system": "Answer in French.", "conversations": turns}]).request(0).messages
    assert system == {"role": "system", "content": [{"type": "text", "text": "Answer in French."}]}
