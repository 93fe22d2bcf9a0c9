"""One pass of gradient descent over a data set."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing

import numpy as np
import pandas as pd
import torch
from torch import nn

from vqakit.data.dataset import Dataset
from vqakit.data.vocabulary import encode_answers
from vqakit.engine.batching import Batcher, batch_caller
from vqakit.engine.interpret import are_probabilities, as_prediction, checked_logits
from vqakit.engine.loop import naming_failures
from vqakit.errors import InputError
from vqakit.models.batch import Batch
from vqakit.scoring.references import References

# Questions about one image travel in small groups: fewer reads than singly, and better mixed than all together.
_GROUP = 4
_WARM_UP = 0.05
_LEAST_PROBABILITY = 1e-30


class Trainer:
    """AdamW, with a short warm-up and a cosine decay.

    Attributes:
        size: the questions in an epoch: those with a reference among the model's answers.
        cost: the last epoch's mean negative log-likelihood of the labels, as validation measures it.
    """

    def __init__(
        self,
        model: nn.Module,
        data: Dataset,
        inputs: str | Sequence[str] | None,
        device: torch.device,
        batch_size: int,
        learning_rate: float,
        epochs: int,
        seed: int,
    ) -> None:
        if not isinstance(model, nn.Module) or not any(weight.requires_grad for weight in model.parameters()):
            raise InputError(
                f"vk.train needs a model's name or a torch module with weights; got {type(model).__name__}"
            )
        self._model, self._batch_size = model.to(device), batch_size
        self._call = batch_caller(model, inputs)
        self._references = References.from_lists(data.rows["answers"])
        self._batcher = Batcher(model, data, self._references, device)
        self._labels = encode_answers(self._references.texts, self._batcher.answers or [])[self._references.codes]
        self._usable = np.flatnonzero(self._references.count(self._labels >= 0))
        self.size, self.cost = len(self._usable), math.nan
        if not self.size:
            raise InputError("No reference of the train data is among the model's answers. Does it set model.answers?")
        self._probabilities: bool | None = None
        self._random = np.random.default_rng(seed)
        self._optimiser = torch.optim.AdamW(model.parameters(), learning_rate)
        steps = epochs * math.ceil(self.size / batch_size)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._optimiser,
            lambda step: min((step + 1) / (_WARM_UP * steps), (1 + math.cos(math.pi * step / steps)) / 2),
        )

    def epoch(self) -> Generator[int, None, None]:
        """Yield the size of each batch as it is learnt."""
        self._model.train()
        chunks, total, labelled = self._shuffled(), 0.0, 0
        with closing(self._batcher.batches(chunks)) as batches:
            for number, (positions, batch) in enumerate(zip(chunks, batches, strict=True)):
                with naming_failures(number):
                    log_probabilities = self._log_probabilities(batch)
                    loss = -(self.targets(positions).to(log_probabilities) * log_probabilities).sum() / len(batch)
                    if not loss.isfinite():
                        raise InputError("the training cost is NaN or infinite. Check the features and learning_rate.")
                    self._optimiser.zero_grad()
                    loss.backward()
                nn.utils.clip_grad_norm_(self._model.parameters(), 5)
                self._optimiser.step()
                self._schedule.step()
                total += float(
                    nn.functional.nll_loss(log_probabilities.detach(), batch.labels, ignore_index=-1, reduction="sum")
                )
                labelled += int((self._batcher.labels[positions] >= 0).sum())
                yield len(batch)
        self.cost = total / labelled if labelled else math.nan

    def _log_probabilities(self, batch: Batch) -> torch.Tensor:
        prediction = as_prediction(self._call(batch))
        if prediction.logits is None:
            raise InputError("a model must give logits or probabilities to be trained")
        scores = checked_logits(prediction.logits, len(batch), self._batcher.answers)
        if self._probabilities is None:
            stated = prediction.probabilities
            self._probabilities = stated if isinstance(stated, bool) else are_probabilities(scores)
        # A softmax can round to 0, whose logarithm would make the gradient NaN.
        return (scores.float().clamp(min=_LEAST_PROBABILITY).log() if self._probabilities else scores).log_softmax(
            dim=1
        )

    def targets(self, positions: np.ndarray) -> torch.Tensor:
        """Each answer's share of those references that the model can give."""
        counts = self._references.counts[positions]
        labels = self._labels[self._references.places_of(positions)]
        votes = np.zeros((len(positions), len(self._batcher.answers or ()) + 1), dtype=np.float32)
        np.add.at(votes, (np.repeat(np.arange(len(positions)), counts), labels), 1)
        return torch.from_numpy(votes[:, :-1] / votes[:, :-1].sum(axis=1, keepdims=True))

    def _shuffled(self) -> list[np.ndarray]:
        image_of = self._batcher.image_of
        positions = self._random.permutation(self._usable)
        turns = pd.Series(positions).groupby(image_of[positions]).cumcount().to_numpy() // _GROUP
        groups, keys = pd.factorize(turns * len(image_of) + image_of[positions])
        positions = positions[np.argsort(self._random.permutation(len(keys))[groups], kind="stable")]
        chunks = np.split(positions, range(self._batch_size, len(positions), self._batch_size))
        return [chunk[np.argsort(image_of[chunk], kind="stable")] for chunk in chunks]
