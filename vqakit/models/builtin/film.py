"""A scale-bias VQA model, after Perez et al. (2018)."""

import torch
from torch import Tensor, nn

from vqakit.models.batch import Batch, Prediction
from vqakit.models.builtin.base import BuiltinModel, Configuration
from vqakit.nn import FiLM


class FiLMModel(BuiltinModel):
    """The question scales and shifts the image's channels in two residual blocks.

    Its attention is the gate, from 0 to 1, with which each place counts in the sum over the image.
    """

    kind, default_width = "film", 96

    def __init__(self, configuration: Configuration) -> None:
        super().__init__(configuration)
        width = configuration.width
        channels = max(width // 2, 1)
        self.columns = (*self.intake.places, 1, 1)[1]
        # Regions come in no order, so only a true grid has neighbours and coordinates.
        self.spatial = len(self.intake.places) == 2
        kernel = 3 if self.spatial else 1
        self.project = nn.Sequential(nn.Linear(self.intake.channels, channels), nn.ReLU())
        self.stem = nn.Sequential(nn.Conv2d(channels + 2, channels, kernel, padding="same"), nn.ReLU())
        self.convolutions = nn.ModuleList(nn.Conv2d(channels, channels, size, padding="same") for size in (1, kernel))
        self.films = nn.ModuleList(FiLM(width, channels) for _ in self.convolutions)
        self.gate = nn.Conv2d(channels, 1, 1)
        self.hidden = nn.Sequential(nn.Linear(2 * channels + width, 2 * width), nn.ReLU())
        self.classify = nn.Linear(2 * width, len(configuration.answers))

    def forward(self, batch: Batch) -> Prediction:
        question = self.question(batch.tokens)
        images = self.project(self.intake(batch)).unflatten(1, (-1, self.columns))
        images = torch.cat([images, self._coordinates(images).expand(len(images), -1, -1, -1)], dim=-1)
        x = self.stem(images.permute(0, 3, 1, 2))[batch.image_index]
        for convolution, film in zip(self.convolutions, self.films, strict=True):
            x = x + film(convolution(x), question).relu()
        gate, places = self.gate(x).sigmoid(), x.new_tensor(x[0, 0].numel(), dtype=torch.float32)
        highest = x
        if (mask := self.intake.mask(batch)) is not None:
            real = mask[batch.image_index][:, None, :, None]
            gate, highest, places = gate * real, x.where(real, -torch.inf), real.sum(dim=(2, 3))
        # The maximum finds things, and the sum counts them.
        pooled = [highest.amax(dim=(2, 3)), (gate * x).sum(dim=(2, 3)) / places.sqrt().to(x)]
        descriptor = self.hidden(torch.cat([*pooled, question], dim=1))
        attention = gate.reshape(len(gate), -1, *self.intake.places[1:]) if self.intake.places else None
        return Prediction(logits=self.classify(descriptor), descriptor=descriptor, attention=attention)

    def coefficients(self, batch: Batch) -> list[tuple[Tensor, Tensor]]:
        """Each block's scale and bias, for which the images are not needed."""
        question = self.question(batch.tokens)
        return [film.coefficients(question) for film in self.films if isinstance(film, FiLM)]

    def _coordinates(self, like: Tensor) -> Tensor:
        axes = [torch.linspace(-1, 1, size, device=like.device, dtype=like.dtype) for size in like.shape[1:3]]
        return torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1) * self.spatial
