import json
import warnings
from itertools import cycle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from torch.nn import functional

import vqakit as vk
from vqakit.models.devices import to_device

SAME = torch.nn.Identity()


def batches_of(sizes, *tensors):
    return list(zip(*(tensor[: sum(sizes)].split(sizes) for tensor in tensors), strict=True))


@given(st.lists(st.integers(0, 9), min_size=1, max_size=8).filter(sum), st.sampled_from(["mean", "none"]))
def test_totals_are_means_over_rows_whatever_the_batches(sizes, reduction):
    x, y = torch.randn(2, sum(sizes), 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    result = vk.evaluate(SAME, batches_of(sizes, x, y), cost=torch.nn.MSELoss(reduction=reduction), keep_outputs=True)
    assert result.totals == {"cost": pytest.approx(float((x - y).square().mean()), rel=1e-12)}
    assert result.batches["size"].tolist() == [size for size in sizes if size]
    assert torch.equal(torch.cat(result.outputs), x)


def test_streaming_metrics_give_their_value_over_all_rows():
    scores = torch.rand(50, generator=torch.Generator().manual_seed(0))
    labels = (torch.arange(50) % 3 == 0).long()
    metrics = {"auc": vk.metrics.StreamingAUC(), "right": vk.metrics.StreamingAccuracy(threshold=0.5)}
    for _ in range(2):
        result = vk.evaluate(SAME, batches_of([20, 29, 1], scores, labels), cost=lambda out, _: out, metrics=metrics)
        assert result.totals["auc"] == pytest.approx(roc_auc_score(labels, scores))
        assert result.totals["right"] == ((scores > 0.5) == labels).double().mean()
        assert result.batches["auc"][0] == pytest.approx(roc_auc_score(labels[:20], scores[:20]))


@pytest.mark.parametrize(
    "cost", [functional.l1_loss, lambda out, y: (out - y).abs(), lambda out, y: (out[:, 0] - y).abs().mean()]
)
def test_a_column_is_not_broadcast_against_a_row(cost):
    values = torch.tensor([1.0, 2, 3])
    assert vk.evaluate(SAME, [(values[:, None], values)], cost=cost).totals["cost"] == 0


def test_half_precision_costs_do_not_overflow():
    costs = torch.full((2,), 40000, dtype=torch.float16)
    assert vk.evaluate(SAME, [(costs, costs)], cost=lambda out, _: out).totals["cost"] == 40000


def test_an_interrupt_keeps_the_finished_batches():
    def batches():
        yield torch.ones(2), torch.ones(2)
        raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="Interrupted"):
        result = vk.evaluate(SAME, batches(), cost=torch.mul)
    assert (result.totals, result.complete) == ({"cost": 1}, False)


class TfjsNet(torch.nn.Module):
    def __init__(self, weights, heads):
        super().__init__()
        self.weights = {name: [torch.tensor(part) for part in parts] for name, parts in weights.items()}
        self.heads, self.dropout = heads, torch.nn.Dropout(0.5)

    def dense(self, name, x):
        return x @ self.weights[name][0] + self.weights[name][1]

    def forward(self, x):
        return self.finish(self.dense("h", x))

    def finish(self, hidden):
        ends = {"cls": lambda z: z.softmax(dim=1), "bin": torch.sigmoid, "reg": SAME}
        return {head: ends[head](self.dense(head, self.dropout(hidden.relu()))) for head in self.heads}


class TfjsTwoInputs(TfjsNet):
    def forward(self, x, x2):
        return self.finish(self.dense("h_two", torch.cat([x, x2], dim=1)))


def tfjs_cost(out, y):
    losses = {
        "cls": lambda: functional.nll_loss(out["cls"].log(), y["cls"]),
        "bin": lambda: functional.binary_cross_entropy(out["bin"], y["bin"]),
        "reg": lambda: functional.mse_loss(out["reg"], y["reg"]),
    }
    return sum(losses[head]() for head in out)


TFJS_METRICS = {
    "cls": lambda out, y: out["cls"].argmax(dim=1) == y["cls"],
    "bin": lambda out, y: (out["bin"] > 0.5) == y["bin"],
    "reg": lambda out, y: (out["reg"] - y["reg"]).abs().mean(dim=1),
}


def tfjs_batches(golden, case):
    model, form = golden["models"][case["model"]], case.get("form")
    columns = {name: torch.tensor(values) for name, values in golden["data"].items()}
    columns |= {"cls": columns["label"], "bin": columns["bin"].float()}
    if form == "nan_x":
        columns["x"][0, 0] = torch.nan
    for parts in batches_of(case["batch_sizes"], *columns.values()) if case["batch_sizes"] else ():
        part = dict(zip(columns, parts, strict=True))
        inputs = {
            name: part[name] for name in ("x", "x2")[: 1 + (model.get("two", False) and "missing" not in str(form))]
        }
        targets = {head: part[head][form == "short_y" :] for head in model["heads"]}
        if form == "short_x2":
            inputs["x2"] = inputs["x2"][1:]
        yield inputs if form in ("dict", "missing_key") else tuple(inputs.values()), targets


def test_the_tfjs_cases(reference):
    golden = json.loads((reference / "golden/tfjs_evaluate_dataset.json").read_text())
    for case in golden["cases"]:
        model, limit = golden["models"][case["model"]], (case["args"] or {}).get("batches")
        net = (TfjsTwoInputs if model.get("two") else TfjsNet)(golden["weights"], model["heads"])
        source = cycle(tfjs_batches(golden, case)) if case.get("repeat") else tfjs_batches(golden, case)
        pulled = []
        counting = (pulled.append(batch) or batch for batch in source)
        options = {
            "cost": tfjs_cost,
            "metrics": {head: TFJS_METRICS[head] for head in model["heads"]},
            "batches": limit,
        }
        if case["name"] in ("tuple", "verbose_1"):
            assert vk.evaluate(net, counting, **options).batches["size"].sum() == 23
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for expected in case.get("results", [case.get("result", [])]):
                if expected == []:
                    with pytest.raises(vk.InputError):
                        vk.evaluate(net, counting, **options)
                    continue
                expected = np.atleast_1d(np.array(expected, dtype=float))
                # With two outputs tfjs gives [L1, total, L1, L2, metrics...].
                expected = np.delete(expected, [0, 2, 3]) if len(model["heads"]) > 1 else expected
                totals = list(vk.evaluate(net, counting, **options).totals.values())
                np.testing.assert_allclose(totals[: len(expected)], expected, atol=1e-5, err_msg=case["name"])
        said = " ".join(str(warning.message) for warning in caught)
        assert ("ran out" in said, len(pulled)) == (case["warned_ran_dry"], case["batches_pulled"]), case["name"]
        assert ("In batch 0: 'cost' is NaN" in said) == (case["name"] == "nan_input")


@pytest.mark.filterwarnings("ignore:In batch 1")
def test_the_deepprior_cases(reference):
    for case in json.loads((reference / "golden/deepprior_validation.json").read_text())["cases"]:
        out, y = (
            torch.tensor(np.array(case[name], dtype=float)).reshape(len(case[name]), -1, 3)
            for name in ("predictions", "targets")
        )
        squared = (out - y).square().sum(dim=2)
        batches = [((first, first, first), second) for first, second in zip(out.split(4), y.split(4), strict=True)]
        result = vk.evaluate(
            lambda large, middle, small: large,
            batches,
            cost=lambda out, y: (out - y).square().sum(dim=2).mean(dim=1),
            metrics={"error": lambda out, y: (out - y).norm(dim=2).mean()},
        )
        decay = 0 if case["has_dropout"] else case["weightreg_factor"] * case["sum_squared_weights"]
        costs, errors = (np.array(case[f"validation_{name}_per_batch"], dtype=float) for name in ("cost", "error"))
        np.testing.assert_allclose(result.batches["cost"][: len(costs)], costs - decay, atol=1e-5)
        np.testing.assert_allclose(result.batches["error"][: len(errors)], errors, atol=1e-5)
        # Unlike DeepPrior's, the total counts the last short batch, and a NaN batch.
        np.testing.assert_allclose(result.totals["error"], squared.sqrt().mean())


WEIGHTS = torch.tensor([0.2, 1, 5], dtype=torch.float64)
LOSSES = {
    "ignored": torch.nn.CrossEntropyLoss(ignore_index=-1),
    "weighted": torch.nn.CrossEntropyLoss(WEIGHTS, ignore_index=-1, label_smoothing=0.1),
    "likelihood": torch.nn.NLLLoss(WEIGHTS, ignore_index=-1),
    "summed": torch.nn.CrossEntropyLoss(ignore_index=-1, reduction="sum"),
    "wrapped": lambda out, y: functional.cross_entropy(out, y, WEIGHTS, ignore_index=-1).item(),
    "masked": lambda out, y: functional.cross_entropy(out[y > 0], y[y > 0]),
    "perplexity": lambda out, y: functional.cross_entropy(out, y, ignore_index=-1).exp(),
    "compound": lambda out, y: LOSSES["weighted"](out, y) + 0.5 * LOSSES["ignored"](-out, y) + out.square().mean(),
    "by rows": lambda out, y: LOSSES["summed"](out, y) / len(y),
    "soft": lambda out, y: functional.cross_entropy(out, out.flip(1).softmax(1), WEIGHTS),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("sizes", [[20], [2, 1, 17], [7, 7, 6], [1] * 20])
def test_a_class_loss_totals_to_its_value_on_all_rows_at_once(name, sizes):
    scores = torch.randn(20, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    labels = torch.tensor([-1, -1, 2, 0, 1, 1, -1, 2, 2, 2, 0, -1, 1, 0, 0, 2, 1, -1, 0, -1])
    result = vk.evaluate(SAME, batches_of(sizes, scores, labels), cost=LOSSES[name])
    assert result.totals["cost"] == pytest.approx(float(LOSSES[name](scores, labels)), rel=1e-9)


def test_a_cost_that_makes_up_for_ignored_rows_itself_is_left_alone():
    def cost(out, y):
        return functional.cross_entropy(out, y, ignore_index=-1) * (y >= 0).double().mean()

    scores, labels = torch.arange(12.0).view(6, 2).sin(), torch.tensor([0, -1, -1, 1, 1, 0])
    total = vk.evaluate(SAME, batches_of([3, 3], scores, labels), cost=cost).totals["cost"]
    assert total == pytest.approx(float(cost(scores, labels)))


def test_a_data_loader_over_a_data_set_gives_what_validation_gives(sample, sample_model):
    few = sample.select(sample.rows.index < 100)
    few.encoding.labels[::7] = -1
    torch.manual_seed(0)
    bag = torch.nn.EmbeddingBag(few.vocab_size + 1, len(few.ix_to_ans))
    loader, cost = torch.utils.data.DataLoader(few, batch_size=32), torch.nn.CrossEntropyLoss()
    tokens, labels = (torch.tensor(values).long() for values in (few.encoding.tokens, few.encoding.labels))
    expected = {
        "cost": pytest.approx(functional.cross_entropy(bag(tokens), labels, ignore_index=-1).item()),
        "right": (bag(tokens).argmax(dim=1) == labels).double().mean(),
    }
    for module, inputs in [
        (bag, "tokens"),
        (lambda tokens, lengths: bag(tokens), None),
        (lambda batch: bag(batch["tokens"]), None),
    ]:
        metrics = {"right": vk.metrics.StreamingAccuracy()}
        assert vk.evaluate(module, loader, cost=cost, metrics=metrics, inputs=inputs).totals == expected
    with pytest.raises(vk.InputError, match="inputs="):
        vk.evaluate(bag, loader, cost=cost)
    loader = torch.utils.data.DataLoader(sample, batch_size=128)
    total = vk.evaluate(sample_model, loader, cost=cost, batches=1).totals["cost"]
    assert total == pytest.approx(vk.validate(sample_model, sample.select(sample.rows.index < 128)).cost, rel=1e-5)


def test_float64_is_narrowed_only_for_mps(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: tensor)
    given = torch.ones(1, dtype=torch.float64)
    assert [to_device(given, torch.device(name)).dtype for name in ("mps", "cuda")] == [torch.float32, torch.float64]
