import pytest
import torch

from vqakit.errors import InputError
from vqakit.nn import FiLM


@pytest.mark.parametrize("grid", [(), (7,), (2, 3)])
def test_the_coefficients_are_what_is_applied(grid):
    torch.manual_seed(0)
    film, x, condition = FiLM(6, 4), torch.randn(5, 4, *grid), torch.randn(5, 6)
    torch.nn.init.normal_(film.project.weight)
    scale, bias = film.coefficients(condition)
    output = film(x, condition)
    assert scale.shape == bias.shape == (5, 4)
    for row in range(5):
        for channel in range(4):
            assert torch.equal(output[row, channel], x[row, channel] * scale[row, channel] + bias[row, channel])


def test_starts_near_the_identity_and_passes_a_gradient_to_the_condition():
    torch.manual_seed(0)
    x, condition = torch.randn(8, 16, 3), torch.randn(8, 512, requires_grad=True)
    output = FiLM(512, 16)(x, condition)
    assert (output - x).abs().max() < 0.1
    output.sum().backward()
    assert condition.grad.abs().sum() > 0


def test_has_only_the_parameters_of_its_projection():
    film = FiLM(6, 4)
    assert sum(parameter.numel() for parameter in film.parameters()) == 7 * 8
    assert list(film.state_dict()) == ["project.weight", "project.bias"]


@pytest.mark.parametrize(("x", "condition"), [((5, 4), (5, 7)), ((5, 4), (6,)), ((5, 3, 2), (5, 6)), ((5, 4), (1, 6))])
def test_wrong_shapes_are_refused(x, condition):
    with pytest.raises(InputError, match="shaped"):
        FiLM(6, 4)(torch.ones(x), torch.ones(condition))
