"""What the built-in models share: their configuration, the question encoder and the intake of features."""

from typing import Any, ClassVar

import msgspec
import torch
from torch import Tensor, nn

from vqakit.errors import InputError
from vqakit.io.stamps import content_digest
from vqakit.models.batch import Batch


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
