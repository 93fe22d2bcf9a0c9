"""Whether a call may go on from stored replies. Those of two models, or of two data sets, are never mixed."""

import pyarrow as pa

from vqakit.engine.asker import Asker
from vqakit.engine.description import steady_arguments
from vqakit.engine.media_marks import changed_media
from vqakit.engine.recheck import other_behaviour
from vqakit.errors import InputError, name_some
from vqakit.models.served.model import ServedModel
from vqakit.runs.fingerprint import QUESTION_IDS
from vqakit.runs.store.contents import Contents
from vqakit.runs.store.frames import to_arrow
from vqakit.runs.store.header import Header
from vqakit.runs.store.replies import FAILED
from vqakit.scoring.questions import Questions

_START_AGAIN = "overwrite=True (--overwrite) to start again"


def go_on_from(
    stored: Contents, header: Header, asker: Asker, questions: Questions, *, where: str, vouched: bool, batch_size: int
) -> Header:
    """The header with which to go on; or a refusal that names what differs. `header` describes this call."""
    earlier, answered = stored.header, (stored.replies["status"] != FAILED).to_numpy()
    replies, positions = stored.replies[answered], stored.kept.positions[answered]
    if found := incompatibilities(earlier, header):
        raise _refusal(where, found + differences(earlier, header), f"Choose another folder, or pass {_START_AGAIN}.")
    found = differences(earlier, header) + _changed_columns(stored, questions)
    found += changed_media(asker.batcher, replies, positions)
    asker.interpreter.probabilities = earlier.probabilities
    if not (found or vouched or isinstance(asker.model, ServedModel)):
        checked = ~replies["batch"].isin(earlier.vouched_batches).to_numpy()
        asker.interpreter.probabilities = None
        behaviour = other_behaviour(asker, replies[checked], positions[checked], batch_size)
        if earlier.probabilities is not None:
            asker.interpreter.probabilities = earlier.probabilities
        header = header.replace(arguments=steady_arguments(header, asker))
        found = _changed("the value of", earlier.arguments, header.arguments) + list(filter(None, [behaviour]))
    if found and not vouched:
        raise _refusal(
            where,
            found,
            f"Pass {_START_AGAIN}, or resume=True (--resume) to keep the stored answers and go on, if you vouch that "
            "they still stand: the model samples, say, or you fixed a bug that did not touch them.",
        )
    unchecked = replies["batch"].dropna().unique().tolist() if vouched else earlier.vouched_batches
    return header.replace(
        id=earlier.id,
        name=header.name or earlier.name,
        vouched_batches=unchecked,
        probabilities=asker.interpreter.probabilities,
        notes=earlier.notes + [f"resumed although this had changed: {'; '.join(found)}"] * bool(found),
    )


def incompatibilities(earlier: Header, later: Header) -> list[str]:
    """What keeps the batches of two validations from fitting into one run, whoever vouches for them."""
    found = _contrasted(
        *({"the number of questions": each.data.questions, "keep": sorted(each.keep)} for each in (earlier, later))
    )
    if not earlier.data.fingerprint and not found:
        found.append("the stored run was not made by vk.validate")
    elif earlier.data.fingerprint.get(QUESTION_IDS) != later.data.fingerprint.get(QUESTION_IDS):
        found.append(f"the data set's {QUESTION_IDS}")
    return found + ["the answer vocabulary"] * (earlier.answers != later.answers)


def differences(earlier: Header, later: Header) -> list[str]:
    """What the two headers alone show to be different. Bound values are left out: some may turn out to be state."""
    models = [
        {"the model" if key == "name" else f"the model's {key}": v for key, v in each.model.items()}
        for each in (earlier, later)
    ]
    # A model may load its weights on first use, and format 1 recorded less. Asking again covers both.
    optional = models[0].keys() ^ models[1].keys()
    optional &= optional if earlier.format_version == 1 else {"the model's weights"}
    found = _contrasted(*({name: value for name, value in model.items() if name not in optional} for model in models))
    # Another version of Python compiles the same source differently.
    if len({each.versions.get("python", "").rpartition(".")[0] for each in (earlier, later)}) == 1:
        found += _changed("the code of", earlier.code, later.code)
    old, new = earlier.data.fingerprint, later.data.fingerprint
    changed = [name for name in old | new if old.get(name) != new.get(name) and name != QUESTION_IDS]
    return found + [f"the data set's {', '.join(changed)}"] * bool(changed)


def _contrasted(old: dict[str, object], new: dict[str, object]) -> list[str]:
    return [
        f"{name} ({name_some([repr(old.get(name))])}, now {name_some([repr(new.get(name))])})"
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _changed(what: str, old: dict[str, str], new: dict[str, str]) -> list[str]:
    labels = [label for label in old if label in new and old[label] != new[label]]
    return [f"{what} {name_some(labels)}"] * bool(labels)


def _changed_columns(stored: Contents, questions: Questions) -> list[str]:
    """The fingerprint has the standard columns. A column that was added since cannot have entered any reply."""
    standard = ("question_id", "question", "image_id", "answers")
    names = [name for name in stored.header.data.columns if name in stored.questions.rows and name not in standard]
    now = questions.rows.rename(columns=str)
    gone = [name for name in names if name not in now and stored.header.format_version > 1]
    shared = [name for name in names if name in now]
    old, new = to_arrow(stored.questions.rows[shared]), to_arrow(now[shared].iloc[stored.kept.positions])
    changed = gone + [name for name in shared if not _same(old[name], new[name])]
    return [f"the data set's column {name_some(map(repr, changed))}"] * bool(changed)


def _same(old: pa.ChunkedArray, new: pa.ChunkedArray) -> bool:
    return old.equals(new) or old.to_pylist() == new.to_pylist()


def _refusal(where: str, found: list[str], advice: str) -> InputError:
    lines = "".join(f"\n  {line}" for line in found)
    return InputError(f"{where} holds answers that this call cannot go on from. Different:{lines}\n{advice}")
