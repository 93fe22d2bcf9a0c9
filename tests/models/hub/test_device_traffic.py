"""How often a reply waits for the device, and how much a long reply costs the others. No GPU is needed to count."""

from collections import Counter

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.profiler import ProfilerActivity, profile

import vqakit as vk
from tests.models.hub import stock, tiny
from vqakit import Prediction
from vqakit.models import devices

# Operators whose result the host needs before it can go on.
WAITS = ("aten::_local_scalar_dense", "aten::nonzero", "aten::masked_select", "aten::equal")
COPIES = ("cpu", "tolist", "numpy")
ROWS = [(image, question, None) for image, question, _ in tiny.examples()[:4]]


class Copies(TorchFunctionMode):
    """A copy to the CPU does nothing on the CPU, so the profiler does not see it."""

    count = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        self.count += getattr(function, "__name__", "") in COPIES
        return function(*arguments, **options or {})


def traffic(work):
    with profile(activities=[ProfilerActivity.CPU]) as traced, Copies() as copies:
        work()
    return Counter(waits=sum(event.name in WAITS for event in traced.events()), copies=copies.count)


def for_each_token(work):
    short, long = traffic(lambda: work(2)), traffic(lambda: work(6))
    return {name: (long[name] - short[name]) / 4 for name in ("waits", "copies")}


@pytest.mark.parametrize(
    ("kind", "options"), [("idefics", {}), ("qwen", {"temperature": 1}), ("gemma", {}), ("blip", {})]
)
def test_a_token_costs_no_copy_and_no_more_waits_than_in_generate(saved, kind, options):
    model = vk.load_model(saved(kind), generation_options=options)
    requests = tiny.requests_for(model, ROWS) if kind != "blip" else None
    prepared = model._prepare(requests) if requests else model.prepare(tiny.make_batch(ROWS))
    images = [image for image, _, _ in ROWS]
    if kind == "blip":
        inputs = model.processor(images, [text for _, text, _ in ROWS], padding=True, return_tensors="pt")
    else:
        inputs = model._process([row.message for row in prepared], model.processor.image_processor)

    def ours(steps):
        model.max_new_tokens = steps
        assert any(Prediction.of(model._answer(requests, prepared)).cut if requests else model(prepared).cut)

    found = for_each_token(ours)
    plain = for_each_token(lambda steps: model.network.generate(**inputs, max_new_tokens=steps))
    assert found["copies"] == 0
    assert 1 <= found["waits"] <= plain["waits"]


@pytest.mark.parametrize("kind", ["llava", "gemma", "mllama"])
def test_one_long_reply_does_not_make_the_short_ones_cost_as_much(saved, kind):
    model, computed = vk.load_model(saved(kind), max_new_tokens=100), []
    end, long = model.tokenizer.eos_token_id, model.tokenizer.convert_tokens_to_ids("Z")
    rows = [(tiny.picture(0), "Z" if number == 3 else "short", "a") for number in range(8)]
    last = {}

    def note(_, arguments, options):
        tokens = options["input_ids"]
        last["long"] = (tokens == long).any(1)
        computed.append(len(tokens))

    def script(_, __, logits):
        return (
            logits + 1e3 * torch.nn.functional.one_hot(torch.where(last["long"], long, end), logits.shape[-1])[:, None]
        )

    model.network.register_forward_pre_hook(note, with_kwargs=True)
    model.network.lm_head.register_forward_hook(script)
    result = tiny.predict(model, rows, 8)
    assert (result["answers"], result["cut"]) == ([*[""] * 3, "Z" * 100, *[""] * 4], [row == 3 for row in range(8)])
    assert result["cost"].isfinite().all()
    assert sum(computed) < 8 * 100 / 3


@pytest.mark.parametrize(("free", "size"), [(60, 64), (8, 8), (0, 1), (900, 256)])
def test_the_batch_size_follows_the_free_memory(monkeypatch, free, size):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free * 2**30, 0))
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda _: 0)
    assert devices.questions_that_fit(torch.device("cuda"), 2**29) == size


@pytest.mark.cuda
@pytest.mark.parametrize("kind", ["idefics", "qwen2_5", "gemma", "mllama", "blip"])
def test_a_gpu_gives_the_replies_of_the_cpu(saved, kind, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    on_cpu, on_gpu = (
        tiny.predict(vk.load_model(saved(kind), device=device, dtype="float32", max_new_tokens=6), tiny.examples(), 4)
        for device in ("cpu", "cuda")
    )
    stock.assert_agree(
        on_gpu, zip(on_cpu["answers"], on_cpu["confidence"].tolist(), on_cpu["cost"].tolist(), strict=True)
    )
