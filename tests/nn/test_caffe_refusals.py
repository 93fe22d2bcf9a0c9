import re

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.nn.caffe_files import blob, caffemodel, every_layer_net, field, layer, load, source
from vqakit.errors import InputError
from vqakit.nn import load_caffe
from vqakit.nn.caffe.prototxt import MAX_CAFFEMODEL_BYTES, MAX_PROTOTXT_BYTES

PROTOTXT, WEIGHTS = every_layer_net()
CAFFEMODEL = caffemodel(WEIGHTS)
IMAGE = source("x", 1, 2, 4, 4)


@pytest.mark.parametrize(
    ("kind", "bottoms", "options", "message"),
    [
        ("LRN", "x", "lrn_param { local_size: 5 }", "LRN.*type is not supported"),
        ("Scale", "x", "scale_param { gain: 2 }", "'gain' on line 2 is not supported"),
        ("Scale", "x", "blobs { data: 1 }", "'blobs'"),
        ("Scale", "x", "relu_param { negative_slope: 1 }", "relu_param"),
        ("Scale", "x", "scale_param { filler { type: 'magic' } }", "'magic'"),
        ("Scale", "x", "scale_param { filler { type: 'xavier' } }", "xavier filler; without a caffemodel"),
        ("Scale", "x", "scale_param { axis: 4 }", "axis 4"),
        ("Scale", "x x x", "", "3 bottoms; wanted 1 or 2"),
        ("Bias", "x x", "", "does not fit"),
        ("ReLU", "z", "", "bottom 'z'"),
        ("ReLU", "x", "top: 'z'", "2 tops"),
        ("ReLU", "x", "include {} exclude {}", "include and exclude"),
        ("Dropout", "x", "phase: TRAIN", "TRAIN"),
        ("BatchNorm", "x", "batch_norm_param { use_global_stats: false }", "use_global_stats"),
        ("BatchNorm", "x", "batch_norm_param { eps: nan }", "eps"),
        ("Pooling", "x", "pooling_param { pool: STOCHASTIC kernel_size: 2 }", "STOCHASTIC"),
        ("Pooling", "x", "", "no kernel_size"),
        ("Pooling", "x", "pooling_param { kernel_size: 2 pad: 2 }", "pad"),
        ("Pooling", "x", "pooling_param { kernel_size: 9 }", "too small"),
        ("Pooling", "x", "pooling_param { kernel_size: 2 stride: 0 }", "stride"),
        ("Pooling", "x", "pooling_param { kernel_size: 2 kernel_h: 2 }", "one form"),
        ("Pooling", "x", "pooling_param { kernel_size: 2 global_pooling: true }", "global_pooling"),
        ("Convolution", "x", "convolution_param { kernel_size: 1 }", "num_output"),
        ("Convolution", "x", "convolution_param { num_output: 3 kernel_size: 1 group: 2 }", "group"),
        ("Convolution", "x", "convolution_param { num_output: 3 kernel_size: 1 axis: 2 }", "axis 2"),
        ("Convolution", "x", "convolution_param { num_output: 3 kernel_size: [1, 1, 1] }", "one or two sizes"),
        ("Convolution", "x", "convolution_param { num_output: 3 kernel_size: 3 dilation: 2 }", "too small"),
        ("Convolution", "x", "convolution_param { num_output: 3 kernel_size: 1 pad: 5000 }", "to 4096"),
        ("InnerProduct", "x", "inner_product_param { num_output: 4000000000 }", "at most 2,147,483,647"),
        ("Eltwise", "x", "", "2 or more"),
        ("Eltwise", "x x", "eltwise_param { coeff: 1 }", "coeff"),
        ("Eltwise", "x x", "eltwise_param { coeff: [1, 2] operation: MAX }", "only with SUM"),
        ("Concat", "x x", "concat_param { axis: 1 concat_dim: 1 }", "both"),
        ("Input", "", "", "0 shapes"),
    ],
)
def test_a_faulty_layer_is_refused_by_name(tmp_path, kind, bottoms, options, message):
    with pytest.raises(InputError, match=rf"net\.prototxt: layer 'culprit'.*{message}"):
        load(tmp_path, IMAGE + layer("culprit", kind, bottoms, "y", options))


@pytest.mark.parametrize(
    ("prototxt", "message"),
    [
        ("", "no layers"),
        (PROTOTXT[:-9], "line 14 is never closed"),
        (CAFFEMODEL, "not UTF-8"),
        ('net: "train.prototxt"\nbase_lr: 0.1', "'net' on line 1"),
        (IMAGE + "\nlayer { name: 3 }", "line 3 cannot be read"),
        (IMAGE + "layers { type: RELU }", "mixes"),
        ('layers { name: "norm1" type: LRN lrn_param { alpha: 1 } }', r"'norm1' \(LRN"),
        (IMAGE + "state { phase: TRAIN }", "only the TEST phase"),
        ('input: "x" input_dim: 1', "four input_dim"),
        (IMAGE + IMAGE, "'x' is made twice"),
        (IMAGE + source("z", 1, 2, 4, 1) + layer("e", "Eltwise", "x z", "y"), "equal shapes"),
        (IMAGE + source("z", 1, 2, 4, 1) + layer("c", "Concat", "x z", "y"), "only on axis 1"),
        (source("x", 1, -3), "positive sizes"),
        (source("x", *[1] * 33), "33 axes"),
        (source("x", 2**40, 2**40), "at most 2,147,483,647 values"),
        (source("x", 1, 2**28) + layer("b", "Bias", "x", "x") * 3, "805,306,368 weights"),
        ("a { " * 50_000, "nested more than 16"),
        ("layer {}" * 10_001, "more than 10,000 layers"),
        ("layer: [" + "{}," * 10_001 + "]", "more than 10,000 layers"),
        ("name: " + "7" * 100_000, "cannot be read"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_faulty_prototxt_is_refused(tmp_path, prototxt, message):
    with pytest.raises(InputError, match=rf"net\.prototxt: .*{message}") as error:
        load(tmp_path, prototxt)
    assert len(str(error.value)) < 700


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (WEIGHTS | {"fc": []}, "no weights for 1 layer.*'fc'"),
        (b"", "no weights for 6 layers"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git-lfs"),
        (CAFFEMODEL[:-3], "truncated"),
        (CAFFEMODEL + caffemodel({"bn": WEIGHTS["bn"]}), "'bn' twice"),
        (WEIGHTS | {"scale": WEIGHTS["scale"][:1]}, "'scale'.*1 stored blob; wanted 2"),
        (WEIGHTS | {"relu": [[1]]}, "'relu'.*1 stored blob; wanted 0"),
        (WEIGHTS | {"fc": [np.zeros((45, 4)), np.zeros(4)]}, r"'fc'.*\(45, 4\); wanted \(4, 45\)"),
        (WEIGHTS | {"bias": [np.zeros((1, 1, 1, 3))]}, r"'bias'.*wanted \(3,\)"),
        (WEIGHTS | {"bias": [blob(np.zeros((1, 3, 1, 1)), legacy=True)]}, r"'bias'.*wanted \(1, 1, 1, 3\)"),
        (WEIGHTS | {"bias": [field(7, field(1, 3)) + field(5, bytes(8))]}, "'bias'.*2 values; wanted 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_caffemodel_is_refused(tmp_path, weights, message):
    with pytest.raises(InputError, match=rf"net\.caffemodel: .*{message}"):
        load(tmp_path, PROTOTXT, weights)


def test_two_layers_with_weights_need_two_names(tmp_path):
    with pytest.raises(InputError, match="shares its name"):
        load(tmp_path, IMAGE + layer("b", "Bias", "x", "x") * 2, {"b": [[1, 2]]})


def test_a_caffemodel_cut_anywhere_is_refused(tmp_path):
    prototxt = IMAGE + layer("a", "Bias", "x", "x") + layer("b", "Scale", "x", "x", "scale_param { bias_term: true }")
    whole = caffemodel({"a": [[1, 2]], "b": [[3, 4], [5, 6]]})
    for length in range(len(whole)):
        with pytest.raises(InputError, match="truncated"):
            load(tmp_path, prototxt, whole[:length])


@pytest.mark.parametrize(
    ("name", "limit"), [("net.prototxt", MAX_PROTOTXT_BYTES), ("net.caffemodel", MAX_CAFFEMODEL_BYTES)]
)
def test_an_oversized_or_absent_file_is_refused(tmp_path, name, limit):
    load(tmp_path, PROTOTXT, WEIGHTS)
    paths = tmp_path / "net.prototxt", tmp_path / "net.caffemodel"
    with (tmp_path / name).open("wb") as file:
        file.truncate(limit + 1)
    with pytest.raises(InputError, match=f"{name}: .*at most {limit:,}"):
        load_caffe(*paths)
    (tmp_path / name).unlink()
    with pytest.raises(InputError, match=f"{name}: there is no such file"):
        load_caffe(*paths)


def gives_a_working_net_or_an_input_error(folder, prototxt, weights):
    try:
        net = load(folder, prototxt, weights)
    except InputError as error:
        assert str(error).startswith(str(folder))
    else:
        if all(np.prod(shape) < 10_000 for shape in net.input_shapes.values()):
            assert list(net(*map(torch.ones, net.input_shapes.values()))) == net.output_names


TOKENS = re.findall(r'"[^"]*"|[-\w.]+|\S', PROTOTXT)
NUMBERS = ["0", "1", "2", "3", "-1", "-2", "7", "4294967295", "9223372036854775807", "1e39", "nan"]
STRAYS = ['"', "'", "\\", "#", "[", "]", "<", ">", ",", "\0", '"\\377"', '"\\u12"', '""', "é", "false", "layers", ""]


@st.composite
def mutated_prototxts(draw):
    """Mostly swap a token for one of its kind, since other changes seldom get past the parser."""
    tokens = list(TOKENS)
    kinds = [r"-?\d", '"[A-Z]', '"[a-z]', "[a-z]", "."]
    for kind in draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=2)):
        places = [place for place, token in enumerate(TOKENS) if re.match(kind, token)]
        others = {kinds[0]: NUMBERS, ".": STRAYS}.get(kind) or [TOKENS[place] for place in places]
        tokens[draw(st.sampled_from(places))] = draw(st.sampled_from(others))
    return " ".join(tokens)


@st.composite
def mutated_bytes(draw, original):
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.sampled_from(range(len(data))))
        patch = draw(st.binary(max_size=3))
        data[start : start + draw(st.sampled_from([len(patch), 1]))] = patch
    return bytes(data)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=400)
@given(mutated_prototxts() | mutated_bytes(PROTOTXT.encode()), st.sampled_from([None, CAFFEMODEL]))
def test_mutated_prototxts(tmp_path_factory, prototxt, weights):
    gives_a_working_net_or_an_input_error(tmp_path_factory.getbasetemp(), prototxt, weights)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=300)
@given(mutated_bytes(CAFFEMODEL) | mutated_bytes(caffemodel(WEIGHTS, v1=True)))
def test_mutated_caffemodels(tmp_path_factory, weights):
    gives_a_working_net_or_an_input_error(tmp_path_factory.getbasetemp(), PROTOTXT, weights)
