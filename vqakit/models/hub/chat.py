"""Vision-language models that write, asked through their own template and with their own preprocessing.

There are three ways to a reply. Each is taken only for architectures on which the tests show it equal to `generate`.
1. Each distinct image is encoded once, and the message up to the end of its images is read once.
2. Each distinct image is encoded once, and `generate` gets the encodings.
3. `generate` gets the processor's output as it is.
"""

import copy
import inspect
import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from vqakit.data.media.clips import Clip
from vqakit.data.request import Request, Turn
from vqakit.errors import InputError
from vqakit.models.devices import pinned_for
from vqakit.models.hub.base import Parts, image_key
from vqakit.models.hub.conversation import Message
from vqakit.models.hub.decoding import Written, pad_left, pad_right
from vqakit.models.hub.prefixes import ARCHITECTURES, NO_PREFIX, Prefix, prefix_length, read_prefixes
from vqakit.models.hub.replying import ChatSettings, Replier, Row
from vqakit.models.stages import BYTES_A_PIXEL
from vqakit.scoring.shapes.scales import RESIZED, RESIZED_SIZE

SHARING_ENCODINGS = ARCHITECTURES | {
    "aya_vision", "exaone4_5", "gemma3", "gemma4", "idefics2", "paligemma", "qwen3_5", "qwen3_5_moe",
    "qwen4", "qwen4_moe",
}  # fmt: skip
# These reply otherwise in a batch: HunyuanVL numbers images through all of it, Emu3 pads them to the largest,
# padding shifts the blocks to which MiniMax attends, and it changes the first Idefics's replies too.
_ONE_AT_A_TIME = frozenset({"idefics", "hunyuan_vl", "emu3", "minimax_m3_vl"})
# Other models without a chat template are older, and may reply otherwise when padded.
_TAKING_PADDING = frozenset({"paligemma", "florence2", "blip-2", "instructblip"})
# Their processors put the image's tokens before the text unasked.
_PLACING_IMAGES = frozenset({"florence2", "blip-2", "instructblip", "fuyu", "kosmos-2", "kosmos-2.5"})
_PIXELS = ("pixel_values", "pixel_attention_mask")
_FOR_EACH_TOKEN = ("mm_token_type_ids", "token_type_ids")


@dataclass(frozen=True)
class _Own:
    """The processor's output for one message. `key` is equal for messages with the same images."""

    key: Hashable
    tensors: Mapping[str, Tensor]


@dataclass(frozen=True, eq=False)
class _Joint:
    """The processor's output for these messages together, each given by its turns."""

    turns: list[Sequence[Turn]]
    tensors: Mapping[str, Any]


@dataclass(frozen=True)
class _Encoding:
    """What the language model reads of a message's images: features for its input, and maybe for later layers."""

    output_class: type
    features: Tensor | Sequence[Tensor]
    layers: Sequence[Sequence[Tensor]]


class _PreparedOnce:
    """Stands in for an image processor, and gives its last result again while `key` stays the same."""

    def __init__(self, image_processor: Any) -> None:
        self._processor = image_processor
        self.key: Hashable = None
        self._last: tuple[Hashable, Any] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._processor, name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if self._last is None or self._last[0] != self.key:
            self._last = self.key, self._processor(*arguments, **options)
        return copy.copy(self._last[1])  # since processors take entries out of it


class Chat(Replier):
    cpu_batch_size = 8

    def __init__(self, parts: Parts, settings: ChatSettings) -> None:
        super().__init__(parts, settings)
        self._kind = self.core.config.model_type
        self._shares_encodings = self._kind in SHARING_ENCODINGS and not self._needs_generate
        self._takes_padding &= self._kind not in _ONE_AT_A_TIME if self._template else self._kind in _TAKING_PADDING
        names = [getattr(self.processor, name, None) for name in ("image_token", "boi_token", "video_token")]
        self._placeholders = re.compile("|".join(re.escape(str(name)) for name in names if name) or "(?!)")

    @property
    def details(self) -> dict[str, str | None]:  # type: ignore[override]
        splitting = getattr(self.processor.image_processor, "do_image_splitting", None)
        return super().details | {"image_splitting": None if splitting is None else str(splitting)}

    def _turns_in(self, request: Request) -> Sequence[Turn]:
        turns = request.turns if self._takes_video else [turn.with_stills() for turn in request.turns]
        return self._as_plain_text(turns, self._special if request.quotes else self._placeholders)

    @property
    def _takes_video(self) -> bool:
        has_processor = getattr(self.processor, "video_processor", None) is not None
        return has_processor and self._template is not None and self._template.shows_video

    def _columns_of(self, row: Row) -> dict[str, int]:
        """Qwen2.5-VL points in the pixels of the image as its processor resized it."""
        grids = row.inputs.tensors.get("image_grid_thw")
        if self.coordinates != RESIZED or grids is None or not row.message.images:
            return {}
        last = len(grids) - 1
        if isinstance(row.inputs, _Joint):
            place = next(at for at, turns in enumerate(row.inputs.turns) if turns is row.message.turns)
            last -= sum(len(Message("", turns).images) for turns in row.inputs.turns[place + 1 :])
        _, height, width = (grids[last] * self.processor.image_processor.patch_size).tolist()
        return dict(zip(RESIZED_SIZE, (width, height), strict=True))

    def _weigh(self, requests: Sequence[Request]) -> float:
        return BYTES_A_PIXEL * sum(media.pixels() for media in {each for request in requests for each in request.media})

    def _read(self, messages: Sequence[Message]) -> list[Row]:
        # Videos go to `generate` as the processor gives them, and one at a time, since each fills a device.
        filmed = {message: self._read_together([message])[0] for message in messages if message.clips}
        still = [message for message in messages if message not in filmed]
        read = iter(self._read_each(still) if self._shares_encodings else self._read_in_groups(still))
        rows = [filmed.get(message) or next(read) for message in messages]
        image_token = getattr(self.core.config, "image_token_id", None)
        for row in rows:
            # Pix2Struct reads the question from the picture.
            if not row.tokens and self._kind != "pix2struct":
                raise InputError(f"The processor of {self.name} leaves no place for a question, so it cannot be asked")
            if row.message.images and image_token is not None and image_token not in row.tokens:
                raise InputError(
                    f"{row.message.subject} has an image, but the chat template or processor of {self.name} leaves no "
                    "place for it, so the model would not see it. Use the template that came with the model."
                )
        return rows

    def _read_in_groups(self, messages: Sequence[Message]) -> list[Row]:
        # Not every processor takes messages with and without images together.
        groups = defaultdict(list)
        for message in messages:
            groups[bool(message.images) if self._takes_padding else message].append(message)
        rows = {row.message: row for group in groups.values() for row in self._read_together(group)}
        return [rows[message] for message in messages]

    def _read_each(self, messages: Sequence[Message]) -> list[Row]:
        once, rows = _PreparedOnce(self.processor.image_processor), []
        keys = {id(image): image for message in messages for image in message.images}
        keys = {name: image_key(image) for name, image in keys.items()}  # type: ignore[misc]
        pixels: dict[Hashable, dict[str, Tensor]] = {}
        for message in messages:
            once.key = tuple(keys[id(image)] for image in message.images)
            tensors = self._process([message], once)
            if once.key not in pixels:
                pixels[once.key] = {name: pinned_for(self.device, tensors[name]) for name in _PIXELS if name in tensors}
            rows.append(Row(message, tensors["input_ids"][0].tolist(), _Own(once.key, tensors | pixels[once.key])))
        return rows

    def _read_together(self, messages: Sequence[Message]) -> list[Row]:
        tensors = self._process(messages, self.processor.image_processor)
        tensors = {
            name: pinned_for(self.device, each) if isinstance(each, Tensor) else each for name, each in tensors.items()
        }
        tokens = tensors.get("input_ids", torch.zeros(len(messages), 0))
        real = tensors["attention_mask"].bool() if tokens.numel() and len(messages) > 1 else tokens == tokens
        joint = _Joint([message.turns for message in messages], tensors)
        return [Row(message, tokens[row][real[row]].tolist(), joint) for row, message in enumerate(messages)]

    def _process(self, messages: Sequence[Message], image_processor: Any) -> dict[str, Any]:
        processor = copy.copy(self.processor)
        processor.image_processor, processor.tokenizer = image_processor, self.tokenizer
        options: dict[str, Any] = {"padding": len(messages) > 1}
        if clips := [clip for message in messages for clip in message.clips]:
            options |= {"do_sample_frames": False, "video_metadata": list(map(_metadata, clips))}
        for message in messages if self._template is None else ():
            self._require_one_image(message.subject, len(message.images))
        try:
            if self._template is None:
                images, texts = [each.images[0] for each in messages], list(map(self._bare_text, messages))
                tensors = processor(images=images, text=texts, return_tensors="pt", **options)
            else:
                tensors = self._template.apply(messages, processor, return_tensors="pt", processor_kwargs=options)
        except ValueError as error:
            raise InputError(f"The processor of {self.name} refuses the message: {error}") from error
        return {
            name: value
            for name, value in tensors.items()
            if name not in ("labels", "video_metadata") and value is not None
        }

    def _bare_text(self, message: Message) -> str:
        """Without a template, the image's own token stands for it."""
        config, mark = self.core.config, str(getattr(self.processor, "image_token", None) or "")
        if hasattr(config, "vision_start_token_id"):
            ends = self.tokenizer.convert_ids_to_tokens([config.vision_start_token_id, config.vision_end_token_id])
            mark = mark.join(ends)
        mark = "" if self._kind in _PLACING_IMAGES else mark
        return "".join(part if isinstance(part, str) else mark for part in message.only_turn(self.name).parts)

    def _write(self, rows: Sequence[Row], limit: int) -> list[Written]:
        filmed = {row: self._generate(self._sent(row.inputs), [row], limit)[0] for row in rows if row.message.clips}
        still = [row for row in rows if row not in filmed]
        written = iter(self._write_on_stills(still, limit) if still else [])
        return [filmed.get(row) or next(written) for row in rows]

    def _write_on_stills(self, rows: Sequence[Row], limit: int) -> list[Written]:
        if self._shares_prefixes:
            return self._continue(self._prefixes(rows), rows, limit)
        groups = defaultdict(list)
        for row in rows:
            groups[bool(row.message.images) if self._shares_encodings else row.inputs].append(row)
        written: dict[Row, Written] = {}
        for group in groups.values():
            written |= zip(group, self._generate(self._arguments(group), group, limit), strict=True)
        return [written[row] for row in rows]

    def _arguments(self, rows: Sequence[Row]) -> dict[str, Any]:
        if self._shares_encodings:
            return self._with_encodings(rows, [len(row.tokens) for row in rows], left=True)
        joint = rows[0].inputs
        if joint.turns != [row.message.turns for row in rows]:
            joint = self._read_together([row.message for row in rows])[0].inputs
        return self._sent(joint)

    def _sent(self, joint: _Joint) -> dict[str, Any]:
        return {name: self.send(each) if isinstance(each, Tensor) else each for name, each in joint.tensors.items()}

    def _prefixes(self, rows: Sequence[Row]) -> list[Prefix]:
        pictured = [row for row in rows if row.message.images]
        lengths = [prefix_length(row.tokens, self.core.config.image_token_id) for row in pictured]

        def read(places: list[int]) -> list[Prefix]:
            chosen = [lengths[place] for place in places]
            arguments = self._with_encodings([pictured[place] for place in places], chosen, left=False)
            return read_prefixes(self.core, arguments, chosen)

        keys = [(row.inputs.key, tuple(row.tokens[:length])) for row, length in zip(pictured, lengths, strict=True)]
        prefixes = dict(zip(pictured, self._shared("prefix", keys, read), strict=True))
        return [prefixes.get(row, NO_PREFIX) for row in rows]

    def _with_encodings(self, rows: Sequence[Row], lengths: list[int], *, left: bool) -> dict[str, Any]:
        """The network's arguments for the first `lengths` tokens of rows that all have images, or all have none."""
        tensors = [row.inputs.tensors for row in rows]
        padded = pad_left if left else pad_right
        tokens, real = padded([row.tokens[:length] for row, length in zip(rows, lengths, strict=True)], self._stops[0])
        arguments = {"input_ids": tokens} | ({"attention_mask": real.long()} if left else {})
        for name in tensors[0].keys() - {"input_ids", "attention_mask", *_PIXELS}:
            if name in _FOR_EACH_TOKEN:
                own = [each[name][0, :length].tolist() for each, length in zip(tensors, lengths, strict=True)]
                arguments[name] = padded(own, 0)[0]
            else:
                arguments[name] = _stacked([each[name] for each in tensors])
        sent: dict[str, Any] = {name: self.send(value) for name, value in arguments.items()}
        if not rows[0].message.images:
            return sent
        keys = [row.inputs.key for row in rows]
        encodings = self._shared("encoding", keys, lambda places: self._encode([rows[place] for place in places]))
        fields: dict[str, Any] = {"pooler_output": _joined([encoding.features for encoding in encodings])}
        if encodings[0].layers:
            layers = zip(*(encoding.layers for encoding in encodings), strict=True)
            fields["deepstack_features"] = [_joined(layer) for layer in layers]
        return sent | {"mm_encoder_outputs": {"image": encodings[0].output_class(**fields)}}

    def _encode(self, rows: Sequence[Row]) -> list[_Encoding]:
        """All the images in one call. Each row's count of image tokens says which of the features are its own."""
        encoder = self.core.base_model.get_image_features
        names = inspect.signature(encoder).parameters.keys() & rows[0].inputs.tensors.keys()
        arguments = {name: _stacked([self.send(row.inputs.tensors[name]) for row in rows]) for name in names}
        output = encoder(**arguments, return_dict=True)
        features, layers = output.pooler_output, output.get("deepstack_features", [])
        sizes = list(accumulate((part.shape[:-1].numel() for part in features), initial=0))
        counts = accumulate((row.tokens.count(self.core.config.image_token_id) for row in rows), initial=0)
        cuts = list(map(sizes.index, counts))
        return [
            _Encoding(type(output), features[own], [layer[own] for layer in layers])
            for own in map(slice, cuts, cuts[1:])
        ]


def with_image_settings(processor: Any, name: str, options: Mapping[str, Any], *, one_tile: bool) -> Any:
    """A copy of the processor whose images are prepared otherwise."""
    images = processor.image_processor
    if one_tile and not hasattr(images, "do_image_splitting"):
        raise InputError(
            f"{name} has no switch for splitting images, so one_tile does not apply. "
            "Its sizes can be set with processor_options."
        )
    changed = copy.copy(processor)
    tiling = {"do_image_splitting": False} if one_tile else {}
    changed.image_processor = type(images).from_dict(images.to_dict(), **{**options, **tiling})
    return changed


def _metadata(clip: Clip) -> dict[str, Any]:
    """Processors work out a frame's time as its index over the rate, so at 1,000 a second any time can be told."""
    indices = [round(time * 1000) for time in clip.times]
    total = max(round(clip.seconds * 1000), 1)
    width, height = clip.frames[0].size
    return {
        "total_num_frames": total,
        "fps": 1000,
        "frames_indices": indices,
        "duration": clip.seconds,
        "width": width,
        "height": height,
    }


def _stacked(parts: Sequence[Tensor]) -> Tensor:
    """Along the first axis. As in the processors, fewer tiles or smaller pictures are filled up with zeros."""
    widest = [max(sizes) for sizes in zip(*(part.shape[1:] for part in parts), strict=True)]
    lacks = [[most - size for most, size in zip(widest, part.shape[1:], strict=True)] for part in parts]
    filled = [
        pad(part, [side for amount in reversed(lack) for side in (0, amount)]) if any(lack) else part
        for part, lack in zip(parts, lacks, strict=True)
    ]
    return torch.cat(filled)


def _joined(parts: Sequence[Any]) -> Tensor | list[Tensor]:
    return torch.cat(list(parts)) if isinstance(parts[0], Tensor) else [piece for part in parts for piece in part]
