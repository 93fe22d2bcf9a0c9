import copy
import math

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.nn import functional

from tests.nn.caffe_files import blob, caffemodel, every_layer_net, field, layer, load, source
from vqakit.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def images(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def by_hand(weights, x):
    w = {name: [torch.from_numpy(values) for values in blobs] for name, blobs in weights.items()}
    mean, variance, factor = w["bn"]
    conv = functional.conv2d(x, *w["conv"], padding=1)
    conv = functional.leaky_relu(
        functional.batch_norm(conv, mean / factor, variance / factor, *w["scale"], eps=0.01), 0.1
    )
    total = functional.prelu(conv, *w["prelu"]) - 2 * (conv + w["bias"][0][:, None, None])
    pool = functional.max_pool2d(torch.cat([total, x], 1), 3, 2, ceil_mode=True)
    fc = functional.linear(pool.flatten(1), *w["fc"])
    return {"data": x, "conv": conv, "left": conv, "sum": total, "pool": pool, "fc": fc, "prob": fc.softmax(1)}


@pytest.fixture
def net(tmp_path):
    return load(tmp_path, *every_layer_net())


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("training", [False, True])
def test_every_layer_type_at_any_batch_size_in_either_mode(net, rows, training):
    x = images(rows, 2, 6, 6)
    expected = by_hand(every_layer_net()[1], x.clone())
    torch.testing.assert_close(net.train(training)(x, outputs=list(expected)), expected)
    assert list(net(x)) == net.output_names == ["prob"]


def test_names_and_declared_shapes(net):
    assert net.input_shapes == {"data": (1, 2, 6, 6)}
    assert net.blob_names == ["data", "conv", "left", "right", "bent", "moved", "sum", "both", "pool", "fc", "prob"]


def test_only_the_needed_layers_run_so_other_sizes_work(net):
    ran = []
    for name, module in net.layers.items():
        module.register_forward_hook(lambda *_, name=name: ran.append(name))
    assert net(images(2, 2, 9, 11), outputs="moved")["moved"].shape == (2, 3, 9, 11)
    assert ran == ["conv", "bn", "scale", "relu", "bias"]


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ([images(1, 2, 9, 9)], None, r"'fc'.*\(1, 5, 4, 4\); wanted 45 values"),
        ([images(1, 6, 6, 2)], None, r"'conv'.*\(1, 6, 6, 2\); wanted \(N, 2"),
        ([images(2, 6, 6)], None, r"wanted \(N, channels, height, width\)"),
        ([images(1, 2, 6, 6)], ["pool5"], "no blob 'pool5'.*'pool'"),
        ([], None, r"takes 1 input \(data\), got 0"),
        ([np.zeros((1, 2, 6, 6))], None, "tensor, got ndarray"),
        ([torch.zeros(1, 2, 6, 6, dtype=torch.uint8)], None, "uint8"),
    ],
)
def test_bad_calls_are_refused(net, inputs, outputs, message):
    with pytest.raises(InputError, match=message):
        net(*inputs, outputs=outputs)


def test_is_an_ordinary_module(net, tmp_path):
    x, double = images(1, 2, 6, 6), copy.deepcopy(net).double()
    assert torch.autograd.gradcheck(lambda x: double(x)["prob"], x.double().requires_grad_(), fast_mode=True)
    with pytest.warns(UserWarning, match="no caffemodel.*'conv', 'bn', 'fc'"):
        blank = load(tmp_path, every_layer_net()[0])
    blank.load_state_dict(net.state_dict())
    torch.testing.assert_close(blank(x), net(x))
    torch.testing.assert_close(torch.compile(blank, backend="eager", fullgraph=True)(x), net(x))


def test_loading_leaves_the_random_generator_alone(tmp_path):
    state = torch.get_rng_state()
    load(tmp_path, *every_layer_net())
    assert torch.equal(torch.get_rng_state(), state)


def pool_by_definition(x, method, kernel, stride, pad, rounding):
    windows = []
    for size, k, s, p in zip(x.shape, kernel, stride, pad, strict=True):
        count = rounding((size + 2 * p - k) / s) + 1
        count -= any(pad) and (count - 1) * s >= size + p
        windows.append([(start, min(start + k, size + p)) for start in range(-p, count * s - p, s)])
        assume(windows[-1] and windows[-1][-1][0] < size)
    result = np.empty([len(axis) for axis in windows], np.float32)
    for row, column in np.ndindex(result.shape):
        (top, bottom), (left, right) = windows[0][row], windows[1][column]
        inside = x[max(top, 0) : bottom, max(left, 0) : right]
        result[row, column] = inside.max() if method == "MAX" else inside.sum() / ((bottom - top) * (right - left))
    return result


@st.composite
def pooled_axes(draw):
    kernel = draw(st.integers(1, 4))
    return draw(st.integers(1, 8)), kernel, draw(st.integers(1, 3)), draw(st.integers(0, kernel - 1))


@pytest.mark.parametrize("method", ["MAX", "AVE"])
@given(height=pooled_axes(), width=pooled_axes(), mode=st.sampled_from(["CEIL", "FLOOR"]))
def test_pooling_follows_the_definition(tmp_path_factory, method, height, width, mode):
    size, *window = zip(height, width, strict=True)
    x = images(1, 1, *size)
    expected = pool_by_definition(x[0, 0].numpy(), method, *window, getattr(math, mode.lower()))
    sizes = [f"{name}_h: {h} {name}_w: {w}" for name, (h, w) in zip(["kernel", "stride", "pad"], window, strict=True)]
    options = f"pooling_param {{ pool: {method} round_mode: {mode} {' '.join(sizes)} }}"
    net = load(tmp_path_factory.getbasetemp(), source("x", 1, 1, *size) + layer("p", "Pooling", "x", "y", options))
    torch.testing.assert_close(net(x)["y"][0, 0], torch.from_numpy(expected))


def test_a_pooling_window_outside_the_input_is_kept_and_warned_of(tmp_path):
    pool = layer("p", "Pooling", "x", "y", "pooling_param { kernel_size: 1 stride: 2 }")
    with pytest.warns(UserWarning, match="outside the input"):
        y = load(tmp_path, source("x", 1, 1, 1, 4) + pool)(torch.ones(1, 1, 1, 4))["y"]
    assert y.flatten().tolist() == [1, 1, torch.finfo().min]


X = images(2, 4, 5, 6)
W = images(4, 2, 1, 3)


@pytest.mark.parametrize(
    ("kind", "bottoms", "options", "weights", "expected"),
    [
        ("Pooling", "x", "pooling_param { global_pooling: true }", [], X.amax((2, 3), keepdim=True)),
        ("Pooling", "x", "pooling_param { global_pooling: true pool: AVE }", [], X.mean((2, 3), keepdim=True)),
        ("Eltwise", "x x x", "eltwise_param { operation: PROD }", [], X**3),
        ("Eltwise", "x x", "eltwise_param { operation: MAX }", [], X),
        ("Concat", "x x", "concat_param { concat_dim: 2 }", [], torch.cat([X, X], 2)),
        ("Softmax", "x", "softmax_param { axis: -1 }", [], X.softmax(3)),
        ("Scale", "x x", "scale_param { axis: 0 bias_term: true }", [X], X * X + X),
        ("Bias", "x x", "bias_param { axis: 0 }", [], 2 * X),
        ("PReLU", "x", "prelu_param { channel_shared: true }", [0.5], functional.leaky_relu(X, 0.5)),
        ("BatchNorm", "x", "batch_norm_param { eps: 0 }", [[0] * 4, [4] * 4, [1]], X / 2),
        (
            "InnerProduct",
            "x",
            "inner_product_param { num_output: 4 axis: -1 transpose: true bias_term: false }",
            [W.reshape(6, 4)],
            X @ W.reshape(6, 4),
        ),
        (
            "Convolution",
            "x",
            "convolution_param { num_output: 4 group: 2 kernel_size: [1, 3] stride_h: 2 stride_w: 1 pad_w: 2 "
            "dilation: 2 bias_term: false engine: CUDNN weight_filler { type: 'msra' } } param { lr_mult: 1 }",
            [W],
            functional.conv2d(X, W, stride=(2, 1), padding=(0, 2), dilation=2, groups=2),
        ),
    ],
)
def test_options(tmp_path, kind, bottoms, options, weights, expected):
    blobs = [blob(torch.as_tensor(values).numpy()) for values in weights]
    net = load(tmp_path, source("x", *X.shape) + layer("L", kind, bottoms, "y", options), {"L": blobs})
    torch.testing.assert_close(net(X)["y"], expected)


def test_batch_norm_divides_by_its_third_blob(tmp_path):
    prototxt = source("x", 1, 1) + layer("bn", "BatchNorm", "x", "y")
    assert load(tmp_path, prototxt, {"bn": [[2], [8], [2]]})(torch.tensor([[3.0]]))["y"].item() == pytest.approx(
        1, 1e-5
    )
    with pytest.warns(UserWarning, match="'bn' is 0"):
        net = load(tmp_path, prototxt, {"bn": [[1], [4], [0]]})
    assert net(torch.tensor([[1.0]]))["y"].item() == pytest.approx(1e-5**-0.5)


@pytest.mark.parametrize(
    "stored",
    [
        blob([3, 4]),
        blob([3, 4], legacy=True),
        blob([3, 4], double=True),
        field(7, field(1, 2)) + b"".join(b"\x2d" + np.float32(value).tobytes() for value in (3, 4)),
    ],
    ids=["packed", "legacy", "double", "unpacked"],
)
def test_a_scale_without_bias_in_each_encoding(tmp_path, stored):
    net = load(tmp_path, source("x", 1, 2) + layer("s", "Scale", "x", "y"), {"s": [stored]})
    assert net(torch.tensor([[1.0, 2.0]]))["y"].tolist() == [[3, 8]]


def test_without_a_caffemodel_constant_fillers_apply(tmp_path):
    prototxt = source("x", 1, 1) + layer("a", "Scale", "x", "one") + layer("b", "PReLU", "x", "quarter")
    prototxt += layer("c", "Scale", "x", "zero", "scale_param { filler {} }")
    prototxt += layer("d", "Bias", "x", "moved", "bias_param { filler { value: 9 } }")
    found = {name: y.item() for name, y in load(tmp_path, prototxt)(torch.tensor([[-4.0]])).items()}
    assert found == {"one": -4, "quarter": -1, "zero": 0, "moved": 5}


def test_v1_layers(tmp_path):
    prototxt = """input: "x" input_dim: 1 input_dim: 2 input_dim: 1 input_dim: 1
        layers { name: "fc" type: INNER_PRODUCT bottom: "x" top: "y" blobs_lr: 1 inner_product_param { num_output: 2 } }
        layers { name: "relu" type: RELU bottom: "y" top: "y" }"""
    net = load(tmp_path, prototxt, caffemodel({"fc": [[[1, 2], [3, -9]], [10, 0]]}, v1=True))
    assert net(torch.ones(1, 2, 1, 1))["y"].tolist() == [[13, 0]]


def test_a_byte_order_mark_crlf_and_comments(net, tmp_path):
    prototxt, weights = every_layer_net()
    text = '# it\'s a net {{{ é\nname: "a } # b"\n' + prototxt.replace("}\n", "}, # }\n")
    x = images(1, 2, 6, 6)
    torch.testing.assert_close(load(tmp_path, text.replace("\n", "\r\n").encode("utf-8-sig"), weights)(x), net(x))


def test_only_layers_of_the_test_state_are_kept(tmp_path):
    prototxt = 'state { stage: "deploy" level: 1 } input: "x" input_shape { dim: 1 }\n'
    prototxt += layer("data", "Data", "", "x", 'include { phase: TRAIN } data_param { source: "train" }')
    rules = ["include { phase: TEST }", "exclude { phase: TEST }", "exclude { phase: TRAIN }"]
    rules += ['include { stage: "deploy" }', 'include { not_stage: "deploy" }', "include { min_level: 2 }"]
    rules += ["include { max_level: 0 }", "include { phase: TRAIN } include { max_level: 1 }"]
    prototxt += "".join(layer("relu", "ReLU", "x", f"y{number}", rule) for number, rule in enumerate(rules))
    assert load(tmp_path, prototxt).output_names == ["y0", "y2", "y3", "y7"]


def test_layer_names_that_torch_would_refuse(tmp_path):
    names = ["a.b", "a_b", "train", "keys", ""]
    prototxt = source("x", 1, 1) + "".join(
        layer(name, "Bias", "x", "x") + layer(name, "ReLU", "x", "x") for name in names
    )
    assert load(tmp_path, prototxt, {name: [[1]] for name in names})(torch.zeros(1, 1))["x"].item() == 5


def test_shared_params_are_one_parameter(tmp_path):
    prototxt = source("x", 1, 1) + "".join(layer(name, "Scale", "x", "x", 'param { name: "w" }') for name in "ab")
    net = load(tmp_path, prototxt, {"a": [[3]], "b": [[3]]})
    assert (net(torch.ones(1, 1))["x"].item(), len(list(net.parameters()))) == (9, 1)
    with pytest.raises(InputError, match="'w'"):
        load(tmp_path, prototxt, {"a": [[3]], "b": [[4]]})


def test_working_in_place_after_a_split_is_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="'relu'.*Split"):
        net = load(tmp_path, source("x", 1) + layer("split", "Split", "x", "a b") + layer("relu", "ReLU", "a", "a"))
    assert {name: y.item() for name, y in net(-torch.ones(1)).items()} == {"a": 0, "b": -1}


def test_stored_weights_that_go_unused_are_warned_of(tmp_path):
    prototxt, weights = every_layer_net()
    with pytest.warns(UserWarning, match="'head'"):
        load(tmp_path, prototxt, weights | {"head": [[1]]})
