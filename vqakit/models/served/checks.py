"""What a few short requests can show of a server: that it drops images, or that its weights have changed."""

import math
import warnings
from collections.abc import Callable
from typing import TypeAlias

from PIL import Image

from vqakit.data.parts import Picture
from vqakit.data.request import USER, Request, Turn
from vqakit.models.reply import Reply
from vqakit.models.served.responses import OPENING_TOKENS
from vqakit.runs.store.replies import FAILED

# Sends a request, perhaps with a lower limit on the reply's tokens.
Send: TypeAlias = Callable[[Request, int | None], Reply]

# More than a placeholder such as "[img-0]" takes.
_FEWEST_IMAGE_TOKENS = 8
_CHECK_TOKENS = 16
_COLOURS = ("green", "red")
_COLOUR_QUESTION = "What colour is this image? Answer in one word."
# In half precision, a token's probability moves by a few points with the batch that it is in.
_ROUNDING = 0.05


def why_blind(send: Send, request: Request, stopped: Callable[[], bool]) -> str | None:
    """The request is sent with and without its images, and the server's counts of tokens are compared."""
    swatches = [
        Request([Turn(USER, (Picture.of(Image.new("RGB", (448, 448), colour)), _COLOUR_QUESTION))])
        for colour in _COLOURS
    ]
    # The second try is for when the question itself, or the low limit, is at fault.
    for asked, limit in ((request, _CHECK_TOKENS), (swatches[0], None)):
        seeing = send(asked, limit)
        blind = send(asked.with_turns(turn.without_media() for turn in asked.turns), limit)
        if stopped():
            return None
        if FAILED not in (seeing.status, blind.status):
            break
    if seeing.status == FAILED and blind.status != FAILED:
        return f"it answers text, and fails on an image ({seeing.reason})"
    if not seeing.prompt_tokens or blind.prompt_tokens is None:
        cause = seeing.reason or blind.reason or "it counts no tokens"
        warnings.warn(f"Could not check that the server passes on the images: {cause}", stacklevel=1)
        return None
    if seeing.prompt_tokens - blind.prompt_tokens >= _FEWEST_IMAGE_TOKENS:
        return None
    # Some servers count only the text, and some models read an image without any tokens for it.
    if all(colour in send(swatch, None).text.lower() for colour, swatch in zip(_COLOURS, swatches, strict=True)):
        return None
    return (
        f"a question took {seeing.prompt_tokens:,} tokens with its image and {blind.prompt_tokens:,} without, "
        "and the model could not name the colour of a plain picture"
    )


def sign_of_other_weights(send: Send, request: Request, stored: Reply, *, samples: bool) -> str | None:
    """The start of a stored reply is asked for again. A difference counts only if the server then repeats itself."""
    again = send(request, OPENING_TOKENS)
    names = (stored.served_model, again.served_model)
    if None not in names and names[0] != names[1]:
        return f"the server now says that the model is {names[1]!r}, and it said {names[0]!r}"
    difference = _difference(stored, again, samples)
    if difference is None or _difference(again, send(request, OPENING_TOKENS), samples):
        return None
    return f"the server's weights: asked {request.subject} again, {difference}"


def _difference(stored: Reply, again: Reply, samples: bool) -> str | None:
    if not again.opening:
        return None
    for (token, logprob), (new_token, new_logprob) in zip(stored.opening, again.opening, strict=False):
        was, now = math.exp(logprob), math.exp(new_logprob)
        if token != new_token:
            # Two tokens may be tied, and a model that samples may draw any.
            tied = abs(was - now) <= _ROUNDING and min(was, now) <= 0.5 + _ROUNDING
            return None if samples or tied else f"it writes {new_token!r} for the stored {token!r}"
        if abs(was - now) > _ROUNDING:
            return f"it gives {token!r} a probability of {now:.2f} for the stored {was:.2f}"
    start = again.text.strip().rstrip("\ufffd")
    if samples or stored.text.strip().startswith(start) or start.startswith(stored.text.strip()):
        return None
    return f"it writes {start!r:.40} for the stored {stored.text!r:.40}"
