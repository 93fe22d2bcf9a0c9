"""`run.transcript`: the messages that were sent and received for one question."""

import msgspec
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.dialogue import user_turn
from vqakit.data.parts import Picture
from vqakit.data.request import ASSISTANT, Message, system_turns
from vqakit.data.transcript import read_transcript, write_transcript
from vqakit.errors import InputError
from vqakit.runs.store.header import Header
from vqakit.runs.store.replies import FAILED


def transcript_of(question: pd.Series, reply: pd.Series, header: Header, data: Dataset | None) -> list[Message]:
    """`question` and `reply` are its rows. Pictures are read from `data`, under the run's condition."""
    reply = reply.dropna()
    if "prompt" not in reply:
        raise InputError(
            f"{header.setup.name} was sent no messages for question {question['question_id']}. Only a chat model "
            "that vqakit asked has a transcript; see run.rows for the question and the answer."
        )
    stored = reply.get("transcript") or _from_prompt(question, reply["prompt"], header, data)
    messages = read_transcript(stored, data)
    if reply["status"] == FAILED:
        return messages
    received: Message = {"role": ASSISTANT, "content": [{"type": "text", "text": reply["reply"]}]}
    if "reasoning" in reply:
        received["reasoning"] = reply["reasoning"]
    if "tool_calls" in reply:
        received["tool_calls"] = msgspec.json.decode(reply["tool_calls"])
    return [*messages, received]


def _from_prompt(question: pd.Series, prompt: str, header: Header, data: Dataset | None) -> str:
    """A function that reads `batch.prompts` puts its message together itself, so only the prompt was stored."""
    shown = data is not None and data.image_store is not None and not data.imageless
    image_ids = question.get("image_ids", pd.Series([question["image_id"]]).tolist()) if shown else []
    pictures = [Picture(None, image_id) for image_id in image_ids]
    return write_transcript([*system_turns(header.setup.model.get("system")), user_turn(prompt, pictures)])
