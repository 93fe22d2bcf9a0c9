"""Putting a question or a reply into a judge's or a labeller's prompt, so that it cannot pass for an instruction."""

import json
import re

_OWN_TAG = re.compile(r"(?i)<(?=\s*/?\s*(question|references|reply|reasoning|descriptions)\b)")


def as_data(value: object) -> str:
    """Quoted, and unable to close the tag around it."""
    return _OWN_TAG.sub(r"\\u003c", json.dumps(value, ensure_ascii=False))
