"""ViLT with a classifier over a fixed list of answers."""

from math import ceil

import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import interpolate
from torch.nn.utils.rnn import pad_sequence

from vqakit.errors import InputError
from vqakit.models.batch import Batch, Prediction
from vqakit.models.hub.adapter import Adapter
from vqakit.models.hub.source import Source
from vqakit.models.hub.text import log_probability, pad_right, tokenize_questions


class Vilt(Adapter):
    """Logits over `answers`. A label outside that list has no cost. The descriptor is the classifier's input."""

    batch_size = 32

    def __init__(self, source: Source, dtype: torch.dtype | str) -> None:
        from transformers import ViltForQuestionAnswering, ViltProcessor

        # Other heads also call their weights "classifier", so the names of the tensors do not tell them apart.
        architectures = source.config.get("architectures") or [ViltForQuestionAnswering.__name__]
        if ViltForQuestionAnswering.__name__ not in architectures:
            raise InputError(f"{source.name} is not trained for question answering: it is a {architectures[0]}")
        processor = source.read_processor(ViltProcessor)
        network = source.read_network(ViltForQuestionAnswering, wanted="trained for question answering", dtype=dtype)
        super().__init__(source, network, processor)
        self.answers: list[str] = [network.config.id2label[index] for index in range(network.config.num_labels)]
        self._exact = {answer: index for index, answer in enumerate(self.answers)}
        self._folded = {answer.strip().casefold(): index for answer, index in reversed(self._exact.items())}

    def encode_image(self, image: Image) -> Tensor:
        """Embed every patch in reading order, shaped (patches + 1, hidden).

        The stock embedding shuffles the patches with the global random generator, even in eval mode. Attention
        ignores their order, so leaving that out changes only the rounding.
        """
        config, embeddings = self.network.config, self.network.vilt.embeddings
        pixels = self.processor.image_processor(self._limit_aspect(image), return_tensors="pt")["pixel_values"]
        patches = embeddings.patch_embeddings(self.send(pixels))
        side = config.image_size // config.patch_size
        grid = embeddings.position_embeddings[:, 1:].mT.unflatten(2, (side, side))
        patches = patches + interpolate(grid, patches.shape[2:], mode="bilinear", align_corners=True)
        first = embeddings.cls_token[0] + embeddings.position_embeddings[:, 0]
        return torch.cat([first, patches[0].flatten(1).T])

    @torch.inference_mode()
    def forward(self, batch: Batch) -> Prediction:
        limit = self.network.config.max_position_embeddings
        tokens, mask = pad_right(tokenize_questions(self.processor.tokenizer, batch.questions, limit))
        images = list(self.encodings(batch))
        image_mask = pad_sequence([torch.ones(len(image), dtype=torch.long) for image in images], batch_first=True)
        index = self.send(batch.image_index)
        pooled = self.network.vilt(
            input_ids=self.send(tokens),
            attention_mask=self.send(mask.long()),
            image_embeds=pad_sequence(images, batch_first=True)[index],
            pixel_mask=self.send(image_mask)[index],
        ).pooler_output
        logits = self.network.classifier(pooled).float()
        labels = self.send([self._find(text) for text in batch.label_texts])
        cost = (-log_probability(logits, labels.clamp(min=0))).masked_fill(labels < 0, torch.nan)
        return Prediction(logits=logits, confidence=logits.softmax(-1).amax(-1), cost=cost, descriptor=pooled.float())

    def _find(self, text: str | None) -> int:
        return -1 if text is None else self._exact.get(text, self._folded.get(text.strip().casefold(), -1))

    def _limit_aspect(self, image: Image) -> Image:
        # The processor caps the long side at 1.66 times `shortest_edge`, and may round the short one down to nothing.
        settings = self.processor.image_processor
        shortest = ceil(max(image.size) * settings.size_divisor / (1.66 * settings.size["shortest_edge"]))
        return image if min(image.size) >= shortest else image.resize([max(side, shortest) for side in image.size])
