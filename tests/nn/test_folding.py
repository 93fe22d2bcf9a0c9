import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from tests.nn.caffe_files import every_layer_net, layer, load, source
from vqakit.errors import InputError
from vqakit.nn import Bias, Scale, fold_batch_norm
from vqakit.nn.caffe.net import wire


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def randomised(module):
    for values in module.state_dict().values():
        if values.is_floating_point():
            values.uniform_(0.5, 1.5)
    return module.eval()


def kinds(sequence):
    return [type(part).__name__ for part in sequence]


def random_net(folder, prototxt):
    rng = np.random.default_rng(0)
    weights = {
        layer.name: [rng.uniform(0.5, 1.5, slot.shape) for slot in slots] for layer, _, slots in wire(prototxt)[1]
    }
    return load(folder, prototxt, weights)


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("bias", [False, True])
def test_a_sequence_folds_into_its_convolution_and_the_original_stays(axes, bias):
    conv, norm = getattr(nn, f"Conv{axes}d"), getattr(nn, f"BatchNorm{axes}d")
    parts = conv(2, 4, 3, groups=2, bias=bias), norm(4, affine=bias), Scale(4, bias=bias), Bias(4), Scale(()), nn.ReLU()
    model, x = randomised(nn.Sequential(nn.Sequential(*parts))), torch.randn(2, 2, *[4] * axes)
    expected = model(x)
    folded = fold_batch_norm(model)
    assert kinds(folded[0]) == [conv.__name__, *["Identity"] * 4, "ReLU"]
    torch.testing.assert_close(folded(x), expected)
    assert list(model[0]) == list(parts)
    assert torch.equal(model(x), expected)


def hooked(module, *, before=False):
    if before:
        module.register_forward_pre_hook(lambda _, inputs: inputs[0].abs())
    else:
        module.register_forward_hook(lambda _, inputs, output: output.abs())
    return module


class Standardised(nn.Conv2d):
    def forward(self, x):
        return self._conv_forward(x, self.weight / self.weight.std(), self.bias)


class Branches(nn.Sequential):
    def forward(self, x):
        return sum(branch(x) for branch in self)


@pytest.mark.parametrize(
    "make",
    [
        lambda conv: nn.Sequential(conv, nn.ReLU(), nn.BatchNorm2d(3)),
        lambda conv: nn.Sequential(conv, nn.BatchNorm2d(3, track_running_stats=False)),
        lambda conv: nn.Sequential(conv, Scale(3, axis=2)),
        lambda conv: nn.Sequential(conv, Scale((3, 3))),
        lambda conv: nn.Sequential(conv, Scale(filler=2)),
        lambda conv: nn.Sequential(conv, hooked(Scale(3), before=True)),
        lambda conv: nn.Sequential(conv, hooked(nn.BatchNorm2d(3))),
        lambda conv: nn.Sequential(conv, hooked(nn.Identity()), nn.BatchNorm2d(3)),
        lambda conv: nn.Sequential(hooked(conv), nn.BatchNorm2d(3)),
        lambda conv: nn.Sequential(Standardised(3, 3, 1), nn.BatchNorm2d(3)),
        lambda conv: Branches(conv, nn.BatchNorm2d(3)),
    ],
)
def test_what_cannot_be_folded_is_left(make):
    model, x = randomised(make(nn.Conv2d(3, 3, 1))), torch.randn(3, 3, 3, 3)
    folded = fold_batch_norm(model)
    assert kinds(folded) == kinds(model)
    assert torch.equal(folded(x), model(x))


def test_a_convolution_used_twice_is_folded_only_where_the_norm_follows():
    conv, x = nn.Conv2d(3, 3, 1), torch.randn(2, 3, 4, 4)
    model = randomised(nn.Sequential(conv, nn.BatchNorm2d(3), conv))
    torch.testing.assert_close(fold_batch_norm(model)(x), model(x))


def test_a_norm_in_training_mode_is_refused():
    with pytest.raises(InputError, match=r"\.eval\(\)"):
        fold_batch_norm(nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)))


def test_layers_that_work_in_place_fold_without_losing_a_blob(tmp_path):
    net, x = load(tmp_path, *every_layer_net()), torch.randn(3, 2, 6, 6)
    folded = fold_batch_norm(net)
    assert set(net.layers) - set(folded.layers) == {"bn", "scale"}
    torch.testing.assert_close(folded(x, outputs=net.blob_names), net(x, outputs=net.blob_names))


@pytest.mark.parametrize("transpose", ["false", "true"])
def test_a_blob_between_folded_layers_is_refused_unless_kept(tmp_path, transpose):
    options = f"inner_product_param {{ num_output: 3 transpose: {transpose} }}"
    prototxt = source("x", 1, 3) + layer("fc", "InnerProduct", "x", "raw", options)
    net = random_net(tmp_path, prototxt + layer("bn", "BatchNorm", "raw", "y") + layer("s", "Scale", "y", "y"))
    folded, x = fold_batch_norm(net), torch.randn(2, 3)
    assert (list(folded.layers), folded.blob_names) == (["fc"], ["x", "y"])
    torch.testing.assert_close(folded(x), net(x))
    with pytest.raises(InputError, match=r"folded away.*keep=\['raw'\]"):
        folded(x, outputs=["raw"])
    torch.testing.assert_close(fold_batch_norm(net, keep="raw")(x, outputs=["raw"]), net(x, outputs=["raw"]))
    for module in (net, nn.Sequential()):
        with pytest.raises(InputError, match="blob"):
            fold_batch_norm(module, keep=["absent"])


LAYERS = [
    *[("Convolution", 1, "convolution_param { num_output: 2 kernel_size: 1 }")] * 3,
    *[("BatchNorm", 1, ""), ("Scale", 1, "scale_param { bias_term: true }")] * 2,
    ("Scale", 1, "scale_param { axis: 2 }"),
    ("Scale", 2, "scale_param { axis: 0 }"),
    ("Bias", 1, ""),
    ("Dropout", 1, ""),
    ("ReLU", 1, ""),
    ("ReLU", 1, "relu_param { negative_slope: 0.1 }"),
    ("Eltwise", 2, ""),
]


@st.composite
def branching_nets(draw):
    prototxt, blobs = source("x", 2, 2, 2, 2), ["x"]
    for number, (kind, count, options) in enumerate([LAYERS[0], *draw(st.lists(st.sampled_from(LAYERS), max_size=7))]):
        bottoms = [draw(st.sampled_from(blobs[-2:] + blobs[-1:] * 2)) for _ in range(count)]
        top = draw(st.sampled_from([bottoms[0], f"blob{number}"]))
        prototxt += layer(f"layer{number}", kind, " ".join(bottoms), top, options)
        blobs.append(top)
    return prototxt, draw(st.lists(st.sampled_from(blobs), max_size=1))


@settings(max_examples=200)
@given(branching_nets())
def test_every_blob_that_can_be_asked_for_keeps_its_value_and_gradient(tmp_path_factory, case):
    prototxt, keep = case
    net, x = random_net(tmp_path_factory.getbasetemp(), prototxt).double(), torch.randn(2, 2, 2, 2).double()
    folded = fold_batch_norm(net, keep=keep)
    assert {*keep, *net.output_names} <= set(folded.blob_names)
    found, expected = (module(x.requires_grad_(), outputs=folded.blob_names) for module in (folded, net))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(sum(blobs.values()).sum(), x) for blobs in (found, expected)))
