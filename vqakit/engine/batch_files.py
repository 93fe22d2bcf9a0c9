"""`vk.write_requests`: a data set's requests as the input of a provider's batch job."""

from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.engine.chat_asker import ChatAsker
from vqakit.engine.describing import asking_header
from vqakit.engine.options import Asking
from vqakit.errors import InputError
from vqakit.io.atomic import replacing
from vqakit.io.files import AnyPath
from vqakit.models.served.batch_model import BatchedModel
from vqakit.models.stages import default_workers, prepared_ahead
from vqakit.progress import progress_bar
from vqakit.runs.rows import questions_of
from vqakit.runs.written import record_beside

# OpenAI's limits on one file.
MOST_REQUESTS = 50_000
MOST_BYTES = 200_000_000
_MADE_TOGETHER = 16


def write_requests(
    data: Dataset,
    file: AnyPath,
    *,
    model: str,
    seed: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> list[Path]:
    """Write the requests in the layout of OpenAI's batch input, and give the files. `vk.score` reads the results.

    Past 50,000 requests or 200 MB, `batch.jsonl` goes on in `batch-2.jsonl` and so on.

    Args:
        model: its name at the provider.
        options: `prompt`, `system` and the fields of each request, as for a served model. `None` leaves one out.
    """
    require_dataset(data, "vk.write_requests(data, file)")
    path = Path(file).expanduser().absolute()
    later_parts = path.parent.glob(f"{path.stem}-[0-9]*{path.suffix}")
    earlier = [each for each in (path, *later_parts) if each.exists() and _is_part_of(each, path)]
    if earlier and not overwrite:
        raise InputError(f"{earlier[0]} exists. Choose another name, or pass overwrite=True (--overwrite).")
    questions = questions_of(data)
    batched = BatchedModel(model, **options)
    asker = ChatAsker(batched, data, questions.references, Asking(seed=seed))

    paths: list[Path] = []
    with ExitStack() as drafts, progress_bar("Writing", len(data), "requests", progress) as bar:
        part: IO[bytes] | None = None
        count = 0
        for line in drafts.enter_context(closing(_lines(asker, batched))):
            if part is None or count == MOST_REQUESTS or part.tell() + len(line) > MOST_BYTES:
                paths.append(path.with_stem(f"{path.stem}-{len(paths) + 1}") if paths else path)
                part = drafts.enter_context(drafts.enter_context(replacing(paths[-1])).open("wb"))
                count = 0
            part.write(line)
            count += 1
            bar.update()
    for stale in set(earlier) - set(paths):
        stale.unlink()
    header = asking_header(asker, questions)
    record_beside(path, header.replace(caveats=header.caveats | batched.job_caveats))
    return paths


def _is_part_of(file: Path, first: Path) -> bool:
    return file == first or file.stem.removeprefix(f"{first.stem}-").isdecimal()


def _lines(asker: ChatAsker, model: BatchedModel) -> Generator[bytes, None, None]:
    def made(positions: np.ndarray) -> list[bytes]:
        lines = []
        for request in asker.maker.requests(positions):
            entry = {"custom_id": str(request.question_id), "method": "POST", "url": "/v1/chat/completions"}
            lines.append(msgspec.json.encode(entry | {"body": model.body_of(request)}) + b"\n")
            if len(lines[-1]) > MOST_BYTES:
                raise InputError(
                    f"The request for {request.subject} alone is above a file's limit of {MOST_BYTES:,} bytes"
                )
        return lines

    order = asker.grouping.order
    together = 1 if asker.maker.data.sampling else _MADE_TOGETHER
    pieces = np.split(order, range(together, len(order), together))
    for _, ready in prepared_ahead(made, pieces, default_workers()):
        yield from ready()
