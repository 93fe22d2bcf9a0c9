"""The models that `vk.train` makes by name."""

import torch
from torch import Tensor, nn

from vqakit.errors import InputError
from vqakit.models.batch import Batch, Prediction
from vqakit.models.builtin.base import BuiltinModel, Configuration
from vqakit.nn import FiLM


class Blind(BuiltinModel):
    """Answers from the question alone, which shows how far the data set's priors carry."""

    kind, default_width, looks = "blind", 128, False

    def __init__(self, configuration: Configuration) -> None:
        super().__init__(configuration)
        self.hidden = nn.Sequential(nn.Linear(configuration.width, configuration.width), nn.ReLU(), nn.Dropout(0.1))
        self.classify = nn.Linear(configuration.width, len(configuration.answers))

    def forward(self, batch: Batch) -> Prediction:
        descriptor = self.hidden(self.question(batch.tokens))
        return Prediction(logits=self.classify(descriptor), descriptor=descriptor)


class LSTMCNN(BuiltinModel):
    """The baseline of Antol et al. (2015): the projected question times the projected image vector.

    Grids and regions are averaged first.
    """

    kind, default_width = "lstm-cnn", 512

    def __init__(self, configuration: Configuration) -> None:
        super().__init__(configuration)
        width = configuration.width
        self.project_image = nn.Sequential(nn.Dropout(0.5), nn.Linear(self.intake.channels, width), nn.Tanh())
        self.project_question = nn.Sequential(nn.Dropout(0.3), nn.Linear(width, width), nn.Tanh())
        self.classify = nn.Sequential(nn.Dropout(0.3), nn.Linear(width, len(configuration.answers)))
        # Near 1, the image side passes the question on, so the product has a gradient from the first step.
        nn.init.ones_(self.project_image.get_parameter("1.bias"))

    def forward(self, batch: Batch) -> Prediction:
        places, mask = self.intake(batch), self.intake.mask(batch)
        means = places.mean(dim=1) if mask is None else (places * mask[..., None]).sum(dim=1) / mask.sum(dim=1)[:, None]
        images = self.project_image(means)
        descriptor = images[batch.image_index] * self.project_question(self.question(batch.tokens))
        return Prediction(logits=self.classify(descriptor), descriptor=descriptor)


class AttentionHop(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width, bias=False)
        self.query = nn.Linear(width, width)
        self.weigh = nn.Linear(width, 1, bias=False)

    def forward(self, images: Tensor, queries: Tensor, counts: list[int], mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """Refine the queries, of which `counts[i]` in a row are about `images[i]`, and give their attention."""
        maps, glimpses = [], []
        # One image at a time: its keys are shared by its questions without a copy, and stay in the cache.
        parts = zip(images, self.key(images), self.query(queries).split(counts), strict=True)
        for image, (places, keys, asked) in enumerate(parts):
            weights = self.weigh((keys + asked[:, None]).tanh_()).squeeze(-1)
            maps.append((weights if mask is None else weights.where(mask[image], -torch.inf)).softmax(dim=-1))
            glimpses.append(maps[-1] @ places)
        return queries + torch.cat(glimpses), torch.cat(maps)


class StackedAttention(BuiltinModel):
    """Two rounds of attention over a grid or regions (Yang et al., 2016). The descriptor is the refined query."""

    kind, default_width = "san", 512

    def __init__(self, configuration: Configuration) -> None:
        super().__init__(configuration)
        if not self.intake.places:
            raise InputError(
                f"'san' attends over a grid or regions, and these features are flat, shaped {self.intake.shape}. "
                "Train 'lstm-cnn' or 'film' on them."
            )
        width = configuration.width
        self.project = nn.Linear(self.intake.channels, width)
        self.hops = nn.ModuleList(AttentionHop(width) for _ in range(2))
        self.classify = nn.Sequential(nn.Dropout(0.5), nn.Linear(width, len(configuration.answers)))

    def forward(self, batch: Batch) -> Prediction:
        images = self.project(self.intake(batch)).tanh_()
        counts = batch.image_index.bincount().tolist()
        queries, mask, maps = self.question(batch.tokens), self.intake.mask(batch), []
        for hop in self.hops:
            queries, attention = hop(images, queries, counts, mask)
            maps.append(attention.unflatten(1, (-1, *self.intake.places[1:])))
        # Stacked maps over regions would look like a grid, so regions get the last round alone.
        attention = torch.stack(maps, dim=1) if len(self.intake.places) == 2 else maps[-1]
        return Prediction(logits=self.classify(queries), descriptor=queries, attention=attention)


class FiLMModel(BuiltinModel):
    """The question scales and shifts the image's channels in two residual blocks, after Perez et al. (2018).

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
