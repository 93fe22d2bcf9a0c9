"""The stacked attention network of Yang et al. (2016)."""

import torch
from torch import Tensor, nn

from vqakit.errors import InputError
from vqakit.models.batch import Batch, Prediction
from vqakit.models.builtin.base import BuiltinModel, Configuration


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
    """Two rounds of attention over a grid or regions. The descriptor is the refined query."""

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
