"""The stacked attention network, against its weights in a DataLoader loop that does all the work for each question."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

import vqakit as vk
from benchmarks.figures import Figure, median_seconds
from benchmarks.grids import GRID, InMemory, write_grids
from vqakit.models.builtin import Configuration, StackedAttention


def for_each_question(model: StackedAttention, features: Tensor, tokens: Tensor, lengths: Tensor) -> Tensor:
    """The new model's intake changes nothing, so it is left out."""
    places = model.project(features.flatten(1, 2)).tanh()
    states, _ = model.question.lstm(model.question.embed(tokens).tanh())
    query = states[torch.arange(len(states)), lengths - 1]
    for hop in model.hops:
        attention = hop.weigh((hop.key(places) + hop.query(query)[:, None]).tanh()).softmax(dim=1)
        query = query + (attention.transpose(1, 2) @ places)[:, 0]
    return model.classify(query)


def measure(scratch: Path) -> Iterator[Figure]:
    folder = write_grids(scratch / "grids", 300)
    data, in_memory, answers = vk.load(folder), InMemory(folder), {}
    torch.manual_seed(0)
    vocabularies = {"words": data.encoding.words, "answers": data.encoding.answers}
    model = StackedAttention(Configuration(**vocabularies, feature_shape=GRID, width=512)).eval()
    # Otherwise the untrained model gives nearly every question one answer, and equal answers would prove little.
    model.project.weight.data *= 0.2
    model.question.lstm.weight_ih_l0.data *= 10

    def ours() -> None:
        answers["ours"] = vk.validate(model, data, device="cpu", progress=False).rows["prediction"].tolist()

    @torch.inference_mode()
    def baseline() -> None:
        loader = torch.utils.data.DataLoader(in_memory, batch_size=128)
        labels = torch.cat([for_each_question(model, *inputs).argmax(dim=1) for *inputs, _ in loader])
        answers["baseline"] = [model.answers[label] for label in labels]

    fast, slow = median_seconds(ours, baseline)
    detail = f"{fast:.2f} s against {slow:.2f} s for {len(data):,} questions"
    yield Figure("Stacked attention", slow / fast, "times as fast as for each question", at_least=2.5, detail=detail)
    differing = sum(map(str.__ne__, answers["ours"], answers["baseline"]))
    yield Figure(
        "Answers that differ", differing, f"of {len(data):,}", at_most=0, detail=f"{len(set(answers['ours']))} distinct"
    )
