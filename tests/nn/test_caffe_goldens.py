"""The importer and the layers against what Caffe returned."""

import base64
import json
import re

import numpy as np
import pytest
import torch

from tests.nn.caffe_files import load
from vqakit.errors import InputError
from vqakit.nn import Bias, Scale, fold_batch_norm, load_caffe
from vqakit.nn.caffe.net import wire


def cases(reference, name):
    return json.loads((reference / "golden" / f"{name}.json").read_text())["cases"]


def recorded_net(reference, name):
    with np.load(reference / "golden" / f"caffe_net_{name}.npz") as file:
        return json.loads(str(file["meta"])), {key: torch.from_numpy(file[key]) for key in file if key != "meta"}


def tensor(array):
    return torch.tensor(array["data"], dtype=torch.float32).reshape(array["shape"])


def assert_close(found, expected, tolerance, name=""):
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, msg=lambda text: f"{name}: {text}")


def import_case(folder, case):
    weights = base64.b64decode(case["caffemodel_base64"]) if "caffemodel_base64" in case else None
    return load(folder, case["prototxt"], weights)


def check_case(module, case, tolerance):
    inputs = [tensor(array).requires_grad_() for array in case["inputs"]]
    output = module(*inputs)
    (output,) = output.values() if isinstance(output, dict) else [output]
    assert_close(output, tensor(case["output"]), tolerance, case["name"])
    if "grad_output" in case:
        found = torch.autograd.grad(output, [*inputs, *module.parameters()], tensor(case["grad_output"]))
        expected = [tensor(array) for array in case["grad_inputs"] + case.get("grad_blobs", [])]
        assert_close(list(found), expected, tolerance, case["name"])


@pytest.mark.filterwarnings("ignore:the third blob")
@pytest.mark.parametrize("name", ["caffe_scale_bias", "caffe_backbone_layers"])
def test_single_layers(reference, tmp_path, name):
    for case in cases(reference, name):
        if "refused" in case or case["name"] == "bn_test_phase_batch_stats":
            with pytest.raises(InputError, match="'L'"):
                import_case(tmp_path, case)(*map(tensor, case["inputs"]))
        elif case["phase"] == "TEST":
            check_case(import_case(tmp_path, case), case, 0 if case["type"] in ("Scale", "Bias") else 1e-5)


def test_scale_and_bias_as_plain_modules(reference):
    for case in cases(reference, "caffe_scale_bias"):
        if case["type"] == "BatchNorm" or "refused" in case:
            continue
        options = {"axis": case["axis"], "num_axes": case["num_axes"]}
        module = Scale(bias=case["bias_term"], **options) if case["type"] == "Scale" else Bias(**options)
        module(*map(tensor, case["inputs"]))
        module.load_state_dict(dict(zip(module.state_dict(), map(tensor, case["blobs"]), strict=True)))
        check_case(module, case, 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["yoloface50k", "landmark106"])
def test_trained_nets(reference, name):
    meta, recorded = recorded_net(reference, name)
    net = load_caffe(reference / meta["prototxt"], reference / meta["caffemodel"])
    expected = {blob: recorded[f"output:{blob}"] for blob in meta["outputs"]}
    folded = fold_batch_norm(net)
    assert not [layer for layer in folded.modules() if isinstance(layer, Scale)]
    assert_close(folded(recorded["input"]), expected, 1e-4)

    seen = {}
    for layer in meta["scale_layers"]:
        net.layers[layer].register_forward_hook(
            lambda _, x, y, at=layer: seen.update({f"{at}:in": x[0], f"{at}:out": y})
        )
    assert_close(net(recorded["input"]), expected, 1e-4)
    assert len(seen) == 6
    assert_close(seen, {key: recorded[key] for key in seen}, 1e-4)


def test_v1_net(reference, tmp_path):
    meta, recorded = recorded_net(reference, "v1_tiny")
    net = load(tmp_path, meta["prototxt"], recorded["caffemodel"].numpy().tobytes())
    names = ["p", "fc", "prob"]
    assert_close(net(recorded["input"], outputs=names), {name: recorded[f"output:{name}"] for name in names}, 1e-5)


def seeded_weights(prototxt):
    """Follow the rule stated in the golden file."""
    rng, weights = np.random.RandomState(1), {}
    for layer, _, slots in wire(prototxt)[1]:
        u = [rng.uniform(-1, 1, slot.shape) for slot in slots]
        if layer.type == "BatchNorm":
            weights[layer.name] = [0.2 * u[0], 2 + u[1], [2]]
        elif layer.type == "Scale":
            weights[layer.name] = [0.75 + 0.25 * u[0], 0.1 * u[1]]
        elif slots:
            weights[layer.name] = [u[0] * np.sqrt(3 / u[0][0].size), *(0.1 * bias for bias in u[1:])]
    return weights


@torch.inference_mode()
def test_resnet_101(reference, tmp_path):
    meta, recorded = recorded_net(reference, "resnet101_seeded")
    prototxt = (reference / meta["prototxt"]).read_text()
    net = load(tmp_path, prototxt, seeded_weights(prototxt))
    folded = fold_batch_norm(net)
    assert folded.blob_names == net.blob_names
    assert not [name for name in folded.layers if re.match("bn|scale", name)]
    x = torch.from_numpy(np.float32(np.random.RandomState(0).uniform(0, 1, (1, 3, 224, 224))) * 255 - 128)
    for module in (net, folded):
        found = module(x, outputs=["res5c", "pool5", "fc1000", "prob"])
        found["res5c_first64"] = found["res5c"][:, :64]
        for name, expected in recorded.items():
            torch.testing.assert_close(found[name], expected, rtol=0, atol=1e-5 * expected.abs().max().item())
