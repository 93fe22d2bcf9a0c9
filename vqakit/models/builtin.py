"""The models that `vk.train` makes by name, and what they share."""

from typing import Any, ClassVar

import msgspec
import torch
from torch import Tensor, nn

from vqakit.errors import InputError
from vqakit.io.files import content_digest
from vqakit.models.batch import Batch, Prediction
from vqakit.nn import FiLM


class Configuration(msgspec.Struct, kw_only=True):
    """All that is needed to build a model again. A checkpoint stores it.

    Attributes:
        words, answers: the word with id `i` is `words[i - 1]`, and logit `i` is for `answers[i]`.
        feature_shape: of one image; empty for a model that does not look.
        varying_regions: whether images may have any number of regions.
        width: the size of the hidden layers.
        backbone: how `vk.extract` made the features, if it did.
    """

    words: list[str]
    answers: list[str]
    feature_shape: tuple[int, ...]
    varying_regions: bool = False
    width: int
    backbone: dict[str, Any] | None = None


class BuiltinModel(nn.Module):
    """Maps a Batch to a Prediction, and carries its own vocabularies."""

    kind: ClassVar[str]
    default_width: ClassVar[int]
    looks: ClassVar[bool] = True

    def __init__(self, configuration: Configuration) -> None:
        super().__init__()
        self.configuration = configuration
        self.name = self.kind
        self.question = QuestionEncoder(len(configuration.words), configuration.width)
        if self.looks:
            self.intake = FeatureIntake(configuration.feature_shape, configuration.varying_regions)

    @property
    def details(self) -> dict[str, str]:
        """What decides the answers, apart from the weights."""
        vocabularies = msgspec.json.encode([self.configuration.words, self.answers])
        return {"kind": self.kind, "vocabularies": content_digest(vocabularies)}

    @property
    def answers(self) -> list[str]:
        return self.configuration.answers

    @property
    def ix_to_word(self) -> dict[str, str]:
        return {str(ix): word for ix, word in enumerate(self.configuration.words, 1)}

    @property
    def backbone(self) -> dict[str, Any] | None:
        return self.configuration.backbone

    @property
    def device(self) -> torch.device:
        return self.question.embed.weight.device

    def __repr__(self) -> str:
        weights = sum(parameter.numel() for parameter in self.parameters())
        sizes = f"{weights:,} weights, {len(self.configuration.words):,} words, {len(self.answers):,} answers"
        return f"<{self.kind} model {self.name!r}: {sizes}>"


class QuestionEncoder(nn.Module):
    """The last state of an LSTM over the words."""

    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(words + 1, min(width, 300), padding_idx=0)
        self.lstm = nn.LSTM(self.embed.embedding_dim, width, batch_first=True)

    def forward(self, tokens: Tensor) -> Tensor:
        # Padding may stand on either side. It is moved to the right and cut off, since each step costs time.
        lengths = (tokens > 0).sum(dim=1).clamp(min=1)
        order = (tokens == 0).int().argsort(dim=1, stable=True)[:, : int(lengths.max())]
        states, _ = self.lstm(self.embed(tokens.gather(1, order)).tanh())
        return states[torch.arange(len(states), device=states.device), lengths - 1]


class FeatureIntake(nn.Module):
    """Gives each distinct image's features as (images, places, channels), centred and of unit spread.

    Attributes:
        places: the grid's (height, width), (regions,), or () for flat features.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, shape: tuple[int, ...], varying_regions: bool) -> None:
        super().__init__()
        if not 1 <= len(shape) <= 3:
            raise InputError(f"Features must be a vector, regions or a grid for each image; got the shape {shape}")
        self.shape, self._varying_regions = shape, varying_regions
        # Grids are square in practice, which tells (2048, 14, 14) from (14, 14, 2048).
        self.channels_first = len(shape) == 3 and shape[0] != shape[1] == shape[2]
        self.channels, self.places = (shape[0], shape[1:]) if self.channels_first else (shape[-1], shape[:-1])
        self.register_buffer("mean", torch.zeros(self.channels))
        self.register_buffer("spread", torch.ones(()))

    def fit(self, features: Tensor, mask: Tensor | None) -> None:
        arranged = self._arrange(features).flatten(0, 1) if mask is None else self._arrange(features)[mask]
        self.mean.copy_(arranged.mean(dim=0))
        self.spread.fill_(float((arranged - self.mean).square().mean().sqrt()) or 1)

    def forward(self, batch: Batch) -> Tensor:
        return torch.addcdiv(-self.mean / self.spread, self._arrange(batch.distinct_features), self.spread)

    def mask(self, batch: Batch) -> Tensor | None:
        """Which regions of each distinct image count. An image without any is given one of zeros."""
        if len(self.places) != 1:
            return None
        mask = batch.distinct_region_mask
        return mask | (torch.arange(mask.shape[1], device=mask.device) == 0)

    def _arrange(self, features: Tensor) -> Tensor:
        free = int(self._varying_regions)
        if features.shape[1 + free :] != self.shape[free:]:
            raise InputError(
                f"The model was trained on features shaped {self.shape} for each image, "
                f"and this data set's are {tuple(features.shape[1:])}"
            )
        last = features.movedim(1, -1) if self.channels_first else features
        return last.reshape(len(features), -1, self.channels).to(self.mean)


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


KINDS: dict[str, type[BuiltinModel]] = {kind.kind: kind for kind in (FiLMModel, Blind, StackedAttention, LSTMCNN)}
