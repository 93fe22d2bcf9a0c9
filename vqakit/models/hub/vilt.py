"""ViLT with a classifier over a fixed list of answers."""

from collections.abc import Hashable
from dataclasses import dataclass
from math import ceil

import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import interpolate, pad
from torch.nn.utils.rnn import pad_sequence

from vqakit.models.batch import Batch, Prediction
from vqakit.models.devices import pinned_for
from vqakit.models.hub.base import Parts, ShortAnswerer, image_key
from vqakit.models.hub.decoding import log_probability, pad_right
from vqakit.models.hub.replying import ChatSettings


@dataclass(frozen=True)
class _Prepared:
    keys: list[Hashable]
    pixels: list[Tensor]
    image_places: list[int]
    questions: list[list[int]]
    labels: list[int]


class Vilt(ShortAnswerer):
    """Logits over `answers`. A label outside that list has no cost. The descriptor is the classifier's input."""

    def __init__(self, parts: Parts, _: ChatSettings) -> None:
        super().__init__(parts)
        config = self.core.config
        self.answers: list[str] = [config.id2label[index] for index in range(config.num_labels)]
        self._exact = {answer: index for index, answer in enumerate(self.answers)}
        self._folded = {answer.strip().casefold(): index for answer, index in reversed(self._exact.items())}

    def prepare(self, batch: Batch) -> _Prepared:
        images, process = self._single_images(batch), self.processor.image_processor
        return _Prepared(
            list(map(image_key, images)),
            [
                pinned_for(self.device, process(self._limit_aspect(image), return_tensors="pt")["pixel_values"])
                for image in images
            ],
            batch.image_places.tolist(),
            self._tokenize_questions(batch.questions, self.core.config.max_position_embeddings),
            list(map(self._find, batch.label_texts)),
        )

    def _answer(self, prepared: _Prepared) -> Prediction:
        tokens, mask = pad_right(prepared.questions)
        images = self._shared("image", prepared.keys, lambda new: self._embed([prepared.pixels[each] for each in new]))
        image_mask = pad_sequence([torch.ones(len(image), dtype=torch.long) for image in images], batch_first=True)
        index = self.send(prepared.image_places)
        pooled = self.core.vilt(
            input_ids=self.send(tokens),
            attention_mask=self.send(mask.long()),
            image_embeds=pad_sequence(images, batch_first=True)[index],
            pixel_mask=self.send(image_mask)[index],
        ).pooler_output
        logits, labels = self.core.classifier(pooled).float(), self.send(prepared.labels)
        cost = (-log_probability(logits, labels.clamp(min=0))).masked_fill(labels < 0, torch.nan)
        return Prediction(logits=logits, confidence=logits.softmax(-1).amax(-1), cost=cost, descriptor=pooled.float())

    def _embed(self, pixels: list[Tensor]) -> list[Tensor]:
        """Embed every patch of each image in reading order, shaped (patches + 1, hidden).

        The stock embedding shuffles the patches with the global random generator, even in eval mode. Attention
        ignores their order, so leaving that out changes only the rounding.
        """
        config, embeddings = self.core.config, self.core.vilt.embeddings
        height, width = (max(image.shape[axis] for image in pixels) for axis in (2, 3))
        filled = [pad(self.send(image), (0, width - image.shape[3], 0, height - image.shape[2])) for image in pixels]
        side = config.image_size // config.patch_size
        grid = embeddings.position_embeddings[:, 1:].mT.unflatten(2, (side, side))
        first = embeddings.cls_token[0] + embeddings.position_embeddings[:, 0]
        embedded = []
        for image, patches in zip(pixels, embeddings.patch_embeddings(torch.cat(filled)), strict=True):
            rows, columns = (size // config.patch_size for size in image.shape[2:])
            places = interpolate(grid, (rows, columns), mode="bilinear", align_corners=True)[0]
            embedded.append(torch.cat([first, (patches[:, :rows, :columns] + places).flatten(1).T]))
        return embedded

    def _find(self, text: str | None) -> int:
        return -1 if text is None else self._exact.get(text, self._folded.get(text.strip().casefold(), -1))

    def _limit_aspect(self, image: Image) -> Image:
        # The processor caps the long side at 1.66 times `shortest_edge`, and may round the short one down to nothing.
        settings = self.processor.image_processor
        shortest = ceil(max(image.size) * settings.size_divisor / (1.66 * settings.size["shortest_edge"]))
        return image if min(image.size) >= shortest else image.resize([max(side, shortest) for side in image.size])
