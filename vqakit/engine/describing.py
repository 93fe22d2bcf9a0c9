"""The header of a validation: what the call says of the run, and what its replies then add."""

import sys

from vqakit.data.dataset import Dataset
from vqakit.engine.asker import Asker
from vqakit.engine.grading import Grading
from vqakit.engine.options import Options, input_names
from vqakit.engine.resume import Assurance, with_served_names
from vqakit.errors import InputError
from vqakit.models.identity import declares_itself, describe_model, details_of, name_of
from vqakit.models.reach import modules_of
from vqakit.runs.source import header_for, media_digests
from vqakit.runs.store.header import Header, Shard
from vqakit.runs.store.replies import Answered
from vqakit.scoring.questions import Questions

_LIBRARIES = ("torch", "transformers", "peft")
# With these a function can open the images' files itself.
_IDS = frozenset({"question_ids", "image_ids", "rows"})


def asking_header(asker: Asker, questions: Questions, name: str | None = None) -> Header:
    """Who is asked what. The model is as it is now, which may not be as it was when the cell was run."""
    data, how = asker.maker.data, asker.how
    header = header_for(data, questions, _model_record(asker), name=name, seed=how.seed, step=how.step)
    header = header.with_setup(
        **media_digests(data),
        sampling=data.sampling,
        condition_digest=asker.digests.of_own_conditions(),
    ).replace(
        model_call=getattr(asker.model, "load_call", None),
        has_details=declares_itself(asker.model),
        caveats=header.caveats | data.caveats,
        chat=asker.chat,
        keep=how.kept_names,
        answers=asker.answers,
    )
    header.versions |= {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
    return _with_asking(header, asker) if asker.takes_requests else header


def call_header(asker: Asker, grading: Grading, options: Options, batch_size: int = 1) -> Header:
    header = grading.named_in(asking_header(asker, grading.questions, options.name)).replace(sweep=options.sweep)
    if options.shard is None:
        return header
    index, count = map(int, options.shard)
    caveat = {"shard": f"shard {index} of the {count} numbered from 0; vk.merge joins them"}
    return header.replace(shard=Shard(index, count, batch_size), caveats=header.caveats | caveat)


def header_after(header: Header, asker: Asker, answered: Answered, assurance: Assurance, *, first: bool) -> Header:
    """Add what only a reply shows. One from another model than the run's is refused."""
    header = with_served_names(header, answered.columns.get("served_model", ()), assurance)
    if header.setup.max_tokens is None and "prompt" in answered.columns:
        header = _with_asking(header, asker)
    if asker.probabilities not in (None, header.probabilities):
        header = header.replace(probabilities=asker.probabilities)
    if not asker.caveats.keys() <= header.caveats.keys():
        header = header.replace(caveats=header.caveats | asker.caveats)
    if first and header.setup.weights is None and modules_of(asker.model):  # lazy layers have their weights only now
        header = header.replace(setup=header.setup.with_model(_model_record(asker), header.setup.name))
    return header


def require_conditions_reach(data: Dataset, asker: Asker) -> None:
    """A model that reads nothing which a condition changes would score as before, and seem unmoved by it."""
    read = asker.fields_read
    for condition in data.conditions:
        changed = condition.fields_changed
        # A model that can reach no image at all is a blind baseline, for which no change is the true result.
        is_blind = "images" in changed and "questions" not in changed and read.isdisjoint(_IDS)
        if "requests" in read or read & changed or is_blind:
            continue
        if asker.takes_requests:
            wanted = "request.messages"
        else:
            wanted = " or ".join(f"batch.{name}" for name in sorted(changed) if not name.startswith("distinct"))
        raise InputError(f"{condition.name} does not reach {name_of(asker.model)}, which never reads {wanted}.")


def _model_record(asker: Asker) -> dict[str, object]:
    inputs = input_names(asker.how.inputs)
    calling = {"inputs": " ".join(inputs), "prepare": details_of(asker.how.prepare)}
    return describe_model(asker.model) | {name: value for name, value in calling.items() if value}


def _with_asking(header: Header, asker: Asker) -> Header:
    return header.with_setup(**asker.wording)
