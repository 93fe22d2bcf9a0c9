"""`vk.train`."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.data.vocabulary import build_vocabularies
from vqakit.display import facts_html, facts_text, percent
from vqakit.engine.loop import device_for
from vqakit.engine.validate import validate
from vqakit.errors import InputError, counted, require_choice, require_positive
from vqakit.io.atomic import refuse_existing
from vqakit.io.files import AnyPath
from vqakit.models.builtin import KINDS, BuiltinModel
from vqakit.models.builtin.base import Configuration
from vqakit.models.checkpoint import CHECKPOINT_NAME, save_checkpoint
from vqakit.models.devices import AnyDevice, choose_device
from vqakit.progress import progress_bar
from vqakit.runs.run import Run
from vqakit.training.epochs import Trainer

_IMAGES_FOR_STATISTICS = 64


@dataclass(eq=False, repr=False)
class Fit:
    """The result of `vk.train`.

    Attributes:
        model, run: the model as it was after its best epoch, and its validation then.
        history: `epoch` (from 1), `train_cost`, `val_cost` and `val_accuracy`.
        checkpoint: the file that `out` named.
    """

    model: nn.Module
    run: Run
    history: pd.DataFrame
    best_epoch: int
    checkpoint: Path | None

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

    Targets are each answer's share of the references, so they are soft where there are ten.

    Args:
        model_or_name: "film", "blind", "san" or "lstm-cnn"; or a module that gives logits, which is changed in place.
        out: a safetensors file, written each time that the model improves.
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
    if path is not None:
        path = path / CHECKPOINT_NAME if path.is_dir() else path
        refuse_existing(path, overwrite)
    chosen = choose_device(device) if isinstance(model, str) else device_for(model, device)
    history: list[dict[str, float]] = []
    best: tuple[int, Run, dict[str, torch.Tensor]] | None = None
    with torch.random.fork_rng([chosen] if chosen.type == "cuda" else []), torch.enable_grad():
        torch.manual_seed(seed)
        module = _build(model, train, width, max_answers) if isinstance(model, str) else model
        trainer = Trainer(module, train, inputs, chosen, batch_size, learning_rate, epochs, seed)

        def check(batches: int | None = None) -> Run:
            return validate(
                module, val, batches=batches, inputs=inputs, device=chosen, distributed=False, progress=False
            )

        # Data that does not fit the model is refused now, and not after the first epoch.
        check(batches=1)
        with progress_bar("Training", epochs * trainer.size, "questions", progress) as bar:
            try:
                for epoch in range(1, epochs + 1):
                    with closing(trainer.epoch()) as steps:
                        for size in steps:
                            bar.update(size)
                    if not (run := check()).complete:
                        raise KeyboardInterrupt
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
    return Fit(module.eval(), best[1], pd.DataFrame(history), best[0], path)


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
