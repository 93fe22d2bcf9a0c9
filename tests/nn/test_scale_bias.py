import copy
import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.func import functional_call

from vqakit.errors import InputError
from vqakit.nn import Bias, Scale


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def randomise(module):
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)
    return module


def by_definition(x, start, scale, bias):
    expected = torch.empty_like(x)
    for index in np.ndindex(*x.shape):
        covered = index[start : start + scale.dim()]
        expected[index] = x[index] * scale[covered] + bias[covered]
    return expected


@st.composite
def placements(draw):
    shape = draw(st.lists(st.integers(1, 3), min_size=1, max_size=4))
    axis = draw(st.integers(-len(shape), len(shape) - 1))
    start = axis % len(shape)
    return shape, axis, start, draw(st.integers(-1, len(shape) - start))


@given(placements())
@torch.no_grad()
def test_every_form_at_every_placement_follows_the_definition(placement):
    shape, axis, start, num_axes = placement
    x = torch.randn(shape)
    covered = shape[start:] if num_axes == -1 else shape[start : start + num_axes]
    scale, bias = torch.randn(covered), torch.randn(covered)

    learned, added = Scale(axis=axis, num_axes=num_axes, bias=True), Bias(axis=axis, num_axes=num_axes)
    assert torch.equal(added(learned(x)), x)
    assert list(learned.weight.shape) == list(learned.bias.shape) == list(added.bias.shape) == covered
    learned.load_state_dict({"weight": scale, "bias": bias})
    added.load_state_dict({"bias": bias})
    supplied = Scale(axis=axis, bias=True)
    supplied.load_state_dict({"bias": bias})

    expected = by_definition(x, start, scale, bias)
    assert torch.equal(learned(x), expected)
    assert torch.equal(supplied(x, scale), expected)
    assert torch.equal(added(Scale(axis=axis)(x, scale=scale)), expected)
    assert torch.equal(Bias(axis=axis)(Scale(axis=axis)(x, scale), bias=bias), expected)


def test_constant_fillers():
    x = torch.ones(2, 3)
    assert Scale(3, bias=True, filler=2, bias_filler=-0.5)(x).unique().tolist() == [1.5]
    assert Bias(filler=4)(x).unique().tolist() == [5]


@pytest.mark.parametrize("layer", [Scale, Bias])
@pytest.mark.parametrize(("shape", "axis"), [((1,), 1), ((2, 3, 1, 1), 0), ((4,), 1), ((5, 5), 3), ((3,), -5)])
def test_a_misfit_gives_both_shapes_and_the_axis(layer, shape, axis):
    x = torch.ones(2, 3, 4, 5)
    for call in (lambda: layer(axis=axis)(x, torch.ones(shape)), lambda: layer(shape, axis=axis)(x)):
        with pytest.raises(InputError) as error:
            call()
        assert all(part in str(error.value) for part in (str(shape), "(2, 3, 4, 5)", f"axis {axis}"))


def test_only_a_supplied_scalar_ignores_the_axis():
    x, two = torch.ones(2, 3), torch.tensor(2.0)
    assert torch.equal(Scale(axis=9)(x, two), 2 * x)
    with pytest.raises(InputError, match="axis 9"):
        Scale(axis=9, num_axes=0)(x)
    with pytest.raises(InputError, match="axis 9"):
        Scale(axis=9, bias=True)(x, two)


@pytest.mark.parametrize(
    "options",
    [{"num_axes": -2}, {"axis": 1.0}, {"shape": 0}, {"shape": "3"}, {"shape": 3, "num_axes": 2}, {"bias_filler": 1}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Scale(**options)


@pytest.mark.parametrize("layer", [Scale, Bias])
def test_the_forms_do_not_mix(layer):
    x, values = torch.ones(2, 3), torch.ones(3)
    learned, supplied = layer(), layer()
    learned(x), supplied(x, values)
    assert not supplied.state_dict()
    for call in (lambda: learned(x, values), lambda: supplied(x), lambda: layer(3)(x, values)):
        with pytest.raises(InputError, match="second input"):
            call()


def test_a_refused_first_call_decides_nothing():
    layer = Scale()
    with pytest.raises(InputError):
        layer(torch.ones(2, 3), torch.ones(4))
    layer(torch.ones(2, 5))
    assert layer.weight.shape == (5,)


@pytest.mark.parametrize("second", [(), (torch.arange(3.0),)])
@pytest.mark.parametrize("make", [Scale, Bias, lambda: Scale(bias=True)])
def test_state_loads_before_the_first_call(make, second):
    x, trained, fresh, file = torch.randn(2, 3, 4), make(), make(), io.BytesIO()
    trained(x, *second)
    torch.save(randomise(trained).state_dict(), file)
    file.seek(0)
    fresh.load_state_dict(torch.load(file, weights_only=True))
    assert torch.equal(fresh(x, *second), trained(x, *second))


def test_a_state_without_the_values_is_not_passed_over_in_silence():
    layer = Scale()
    layer.load_state_dict({})
    with pytest.warns(UserWarning, match="held no values"):
        layer(torch.ones(2, 3))
    with pytest.raises(RuntimeError, match=r"Missing key.*bias"):
        Scale(bias=True).load_state_dict({"weight": torch.ones(3)})


@pytest.mark.parametrize("first", ["call", "load"])
def test_a_layer_shaped_in_inference_mode_trains_with_an_earlier_optimizer(first):
    layer, x = Scale(bias=True), torch.randn(64, 3)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.5)
    with torch.inference_mode():
        layer(x) if first == "call" else layer.load_state_dict(Scale(3, bias=True).state_dict())
    for _ in range(100):
        optimizer.zero_grad()
        (layer(x) - (2 * x - 1)).square().mean().backward()
        optimizer.step()
    assert layer.weight.tolist() + layer.bias.tolist() == pytest.approx([2, 2, 2, -1, -1, -1], abs=1e-3)


def test_types_follow_the_module_and_are_never_narrowed_by_the_input():
    for layer, given_type, expected in [
        (Scale().double(), torch.float32, torch.float64),
        (Scale(), torch.float64, torch.float64),
        (Scale(), torch.bfloat16, torch.float32),
        (Scale().to(torch.bfloat16), torch.bfloat16, torch.bfloat16),
    ]:
        assert layer(torch.ones(2, 3, dtype=given_type)).dtype == layer.weight.dtype == expected


def test_a_copy_made_before_the_first_call_is_independent():
    original = Scale()
    duplicate = copy.deepcopy(original)
    original(torch.ones(2, 3)), duplicate(torch.ones(2, 5))
    assert (original.weight.shape, duplicate.weight.shape) == ((3,), (5,))


def test_gradients():
    x, weight, bias = (torch.randn(s, dtype=torch.float64, requires_grad=True) for s in [(2, 3, 4, 2), (3, 4), (3, 4)])
    layer = Scale((3, 4), bias=True).double()
    assert torch.autograd.gradcheck(
        lambda x, weight, bias: functional_call(layer, {"weight": weight, "bias": bias}, x), (x, weight, bias)
    )
    assert torch.autograd.gradcheck(Scale(), (x, weight))
    assert torch.autograd.gradcheck(Bias(), (x, bias))


def test_compiles_to_one_graph_from_the_first_call():
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.learned, self.gate, self.shift = Scale(bias=True, filler=2), Scale(axis=0), Bias(3, filler=1)

        def forward(self, x, gate):
            return self.shift(self.gate(self.learned(x), gate))

    compiled = torch.compile(Block(), backend="aot_eager", fullgraph=True)
    for rows in (2, 5):
        x, gate = torch.randn(rows, 3, 4), torch.randn(rows, 3)
        torch.testing.assert_close(compiled(x, gate), 2 * x * gate[..., None] + 1)
