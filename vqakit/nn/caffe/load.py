"""From a prototxt and a caffemodel to a torch module."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from vqakit.errors import InputError
from vqakit.nn.caffe import limits
from vqakit.nn.caffe.net import CaffeNet
from vqakit.nn.caffe.weights import fill_weights, load_weights, parse_caffemodel
from vqakit.nn.caffe.wiring import wire


def load_caffe(prototxt: str | PathLike[str], caffemodel: str | PathLike[str] | None = None) -> CaffeNet:
    """Import the TEST phase of a deploy net as a module: `net(*inputs, outputs=None)` gives `{blob name: tensor}`.

    Both arguments are paths. Every layer that needs weights must find them in `caffemodel`. Without one, the
    prototxt's constant fillers are used and random ones are refused.
    """
    with _blaming(prototxt):
        text = limits.read_within(Path(prototxt), limits.MAX_PROTOTXT_BYTES, "prototxt").decode("utf-8-sig")
        net, wired = wire(text)
        if caffemodel is None:
            fill_weights(wired)
    if caffemodel is not None:
        with _blaming(caffemodel):
            stored = parse_caffemodel(limits.read_within(Path(caffemodel), limits.MAX_CAFFEMODEL_BYTES, "caffemodel"))
            load_weights(wired, stored)
    return net.eval()


@contextmanager
def _blaming(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{str(path)[:500]}: {error}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start:,} is not UTF-8; wanted a prototxt, which is text") from None
