"""`vk.train`."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.data.vocabulary import build_vocabularies, encode_answers
from vqakit.display import facts_html, facts_text, percent
from vqakit.engine.batching import Batcher, batch_caller
from vqakit.engine.interpret import are_probabilities, as_prediction, checked_logits
from vqakit.engine.loop import device_for, naming_failures
from vqakit.engine.validate import validate
from vqakit.errors import InputError, counted, require_choice, require_positive
from vqakit.io.atomic import refuse_existing
from vqakit.io.files import AnyPath
from vqakit.models.batch import Batch
from vqakit.models.builtin import KINDS, BuiltinModel, Configuration
from vqakit.models.checkpoint import CHECKPOINT_NAME, save_checkpoint
from vqakit.models.devices import AnyDevice, choose_device
from vqakit.models.stages import prepared_ahead
from vqakit.progress import progress_bar
from vqakit.runs.run import Run
from vqakit.scoring.references import References
from vqakit.training.history import History

_IMAGES_FOR_STATISTICS = 64
# Questions about one image travel in small groups: fewer reads than singly, and better mixed than all together.
_GROUP = 4
_WARM_UP = 0.05
_READ_AHEAD = {"distinct_features", "distinct_images", "image_lists"}
_LEAST_PROBABILITY = 1e-30


@dataclass(eq=False, repr=False)
class Fit:
    """The result of `vk.train`.

    Attributes:
        model, run: the model as it was after its best epoch, and its validation then.
        history: `epoch` (from 1), `train_cost`, `val_cost` and `val_accuracy`. Both costs are the label's negative
            log-likelihood.
        runs: the validation after each epoch, with the epoch as its `step`, for `vk.checkpoints`.
        checkpoint: the file with the best weights.
    """

    model: nn.Module
    run: Run
    history: pd.DataFrame
    best_epoch: int
    checkpoint: Path | None
    runs: list[Run]

    def _summary(self) -> tuple[str, dict[str, str]]:
        accuracy = f"{percent(self.run.accuracy)} under {self.run.protocol}, on the data that chose the epoch"
        facts = {"best epoch": str(self.best_epoch), "accuracy": accuracy, "cost": f"{self.run.cost:.3f}"}
        notes = {"note": "; ".join(self.run.header.data.notes)} if self.run.header.data.notes else {}
        return f"{self.run.name} trained for {counted(len(self.history), 'epoch')}", facts | notes

    def __repr__(self) -> str:
        return facts_text(*self._summary())

    def _repr_html_(self) -> str:
        return facts_html(*self._summary())


def train(
    model_or_name: str | nn.Module,
    train: Dataset,
    val: Dataset,
    *,
    epochs: int = 15,
    seed: int = 0,
    device: AnyDevice = None,
    out: AnyPath | None = None,
    batch_size: int = 64,
    learning_rate: float = 2e-3,
    width: int | None = None,
    max_answers: int = 1000,
    inputs: str | Sequence[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Fit:
    """Train a model, validate it after each epoch, and keep the most accurate. An interrupt keeps the best so far.

    Targets are each answer's share of the references, so they are soft where there are ten. Questions with no reference
    among the model's answers are left out of training, and count as wrong in validation. The optimiser is AdamW, with a
    warm-up and a cosine decay. The same `seed` gives the same model on one CPU and version of torch.

    A named model centres its features by channel and scales them to unit spread, from 64 training images. A grid may
    have its channels first or last. Without h5/json vocabularies, the words and answers come from `train`.

    Args:
        model_or_name: "film", "blind", "san" or "lstm-cnn"; or a module that gives logits, log-probabilities or
            probabilities, which is changed in place.
        out: a folder, which gets `model.safetensors` each time that the model improves and a run for each epoch; or
            just the name of the safetensors file.
        width: the size of a named model's hidden layers.
        max_answers: how many answers a named model learns, where the data set has no answer vocabulary.
        inputs: as for `vk.validate`.
    """
    model = model_or_name
    for name, data in (("train", train), ("val", val)):
        require_dataset(data, f"vk.train(model, {name}=...)")
        if not data.rows["answers"].notna().any():
            advice = "Load official answers with annotations=, or hold out a part of train with data.select."
            raise InputError(f"The {name} data has no references. {advice}")
    for name, value in (("epochs", epochs), ("batch_size", batch_size), ("width", 1 if width is None else width)):
        require_positive(name, value)
    if not 0 < learning_rate < math.inf:
        raise InputError(f"learning_rate must be above 0, got {learning_rate!r}")
    path = None if out is None else Path(out).expanduser()
    folder = path if path and (path.is_dir() or not (path.suffix or path.exists())) else None
    if path := folder / CHECKPOINT_NAME if folder else path:
        refuse_existing(path, overwrite)
    chosen = choose_device(device) if isinstance(model, str) else device_for(model, device)
    history: list[dict[str, float]] = []
    runs: list[Run] = []
    best: tuple[int, Run, dict[str, torch.Tensor]] | None = None
    options: dict[str, Any] = {
        "inputs": inputs,
        "device": chosen,
        "seed": seed,
        "distributed": False,
        "progress": False,
    }
    steps = History(val, folder, overwrite=overwrite, **options)
    with torch.random.fork_rng([chosen] if chosen.type == "cuda" else []), torch.enable_grad(), closing(steps):
        torch.manual_seed(seed)
        module = _build(model, train, width, max_answers) if isinstance(model, str) else model
        trainer = Trainer(module, train, inputs, chosen, batch_size, learning_rate, epochs, seed)
        # Data that does not fit the model is refused now, and not after the first epoch.
        validate(module, val, batches=1, **options)
        steps.begin(0)
        with progress_bar("Training", epochs * trainer.size, "questions", progress) as bar:
            try:
                for epoch in range(1, epochs + 1):
                    with closing(trainer.epoch()) as sizes:
                        for size in sizes:
                            bar.update(size)
                    runs.append(run := steps.validate(module, epoch))
                    row = {"epoch": epoch, "train_cost": trainer.cost, "val_cost": run.cost}
                    history.append(row | {"val_accuracy": run.accuracy})
                    bar.set_postfix_str(f"epoch {epoch}: {percent(run.accuracy)} under {run.protocol}", refresh=False)
                    if best is None or run.accuracy > best[1].accuracy:
                        best = epoch, run, {name: tensor.clone() for name, tensor in module.state_dict().items()}
                        if path is not None:
                            save_checkpoint(module, path)
            except KeyboardInterrupt:
                if best is None:
                    raise
    assert best is not None
    module.load_state_dict(best[2])
    module.zero_grad()
    # Without a step, so that the results of several seeds pool whichever epoch was best in each.
    run = validate(module.eval(), val, **options)
    return Fit(module, run, pd.DataFrame(history), best[0], path, runs)


def _build(name: str, data: Dataset, width: int | None, max_answers: int) -> BuiltinModel:
    name = name.strip().lower().replace("_", "-")
    require_choice("The model to train", name, KINDS)
    kind, store, encoding = KINDS[name], data.feature_store, data.encoding
    words, answers = (encoding.words, encoding.answers) if encoding else build_vocabularies(data.rows, max_answers)
    configuration = Configuration(words=words, answers=answers, feature_shape=(), width=width or kind.default_width)
    if not kind.looks:
        return kind(configuration)
    if store is None:
        raise InputError(
            f"{name!r} needs image features, and the train data has none. Pass features= to vk.load (--features), "
            "make them with vk.extract, or train 'blind'."
        )
    image_ids = data.rows["image_id"].unique()
    spread = np.linspace(0, len(image_ids) - 1, min(len(image_ids), _IMAGES_FOR_STATISTICS), dtype=int)
    features = torch.from_numpy(store.read(image_ids[spread].tolist()))
    configuration.feature_shape = tuple(features.shape[1:])
    mask = store.region_mask(image_ids[spread].tolist())
    configuration.varying_regions = mask is not None
    configuration.backbone = store.backbone if store.transform is None else None
    built = kind(configuration)
    built.intake.fit(features, None if mask is None else torch.from_numpy(mask))
    return built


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
        self._used: set[str] = set()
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
        with closing(prepared_ahead(self._read, chunks, workers=1)) as batches:
            for number, (positions, ready) in enumerate(batches):
                with naming_failures(number):
                    log_probabilities = self._log_probabilities(batch := ready())
                    self._used = batch.fields_read & _READ_AHEAD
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

    def _read(self, positions: np.ndarray) -> Batch:
        """While the model learns from one batch, a thread reads for the next whatever it has asked for so far."""
        batch = self._batcher.batch(positions)
        batch.load(self._used)
        return batch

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
