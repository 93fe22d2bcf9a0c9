"""Feature-wise linear modulation."""

from torch import Tensor, nn

from vqakit.errors import InputError, require_positive
from vqakit.nn.scale_bias import Bias, Scale


class FiLM(nn.Module):
    """Scale and shift each channel of `x`, shaped (N, channels, ...), by a linear function of `condition`.

    `condition` is shaped (N, condition_size). A new layer is close to the identity.
    """

    def __init__(self, condition_size: int, channels: int) -> None:
        super().__init__()
        require_positive("condition_size", condition_size)
        require_positive("channels", channels)
        self.condition_size, self.channels = condition_size, channels
        self.project = nn.Linear(condition_size, 2 * channels)
        # Small but not zero, so that whatever makes the condition gets a gradient from the first step.
        nn.init.normal_(self.project.weight, std=0.01 / condition_size**0.5)
        nn.init.zeros_(self.project.bias)
        self.scale = Scale(axis=0)._with_second_input()
        self.shift = Bias(axis=0)._with_second_input()

    def coefficients(self, condition: Tensor) -> tuple[Tensor, Tensor]:
        """Give the scale and the bias that `forward` applies, each shaped (N, channels)."""
        if condition.dim() != 2 or condition.shape[1] != self.condition_size:
            raise InputError(f"condition must be shaped (N, {self.condition_size}), got {tuple(condition.shape)}")
        change, bias = self.project(condition).chunk(2, dim=1)
        return 1 + change, bias

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        scale, bias = self.coefficients(condition)
        return self.shift(self.scale(x, scale), bias)
