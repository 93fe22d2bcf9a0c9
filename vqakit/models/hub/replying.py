"""Models that write a whole reply to a message, and leave reading it to the protocol."""

import math
import re
import warnings
from collections import abc, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from string import ascii_uppercase
from typing import Any

import torch

from vqakit.data.asking import Wording
from vqakit.data.parts import Part, Video
from vqakit.data.request import Request, Turn
from vqakit.data.variation import seeds_for
from vqakit.errors import InputError, require_choice, require_positive
from vqakit.models.batch import Batch, Prediction
from vqakit.models.chat_model import ChatModel, Exchange, SelfPaced, Work
from vqakit.models.hub.base import HubModel, Parts, adapts_inputs, generator_of, require_numbers
from vqakit.models.hub.conversation import Message, Template
from vqakit.models.hub.coordinates import SHAPE_TOKENS, habit_of
from vqakit.models.hub.decoding import Decoding, Generator, Written, pad_left, pad_right
from vqakit.models.hub.prefixes import NO_PREFIX, Prefix, can_share_prefixes, continue_prefixes, read_prefixes
from vqakit.models.hub.tool_calls import calls_in
from vqakit.models.reply import Reply
from vqakit.models.stages import in_batches, run_stages
from vqakit.runs.store.replies import CUT, OK
from vqakit.scoring.reading.wrapping import unwrap

REASONING_TOKENS = 4096
# Special tokens that the protocol needs in order to tell the answer from the reasoning, or to read a box.
_STRUCTURE = re.compile("think|thought|answer|solution|of_box|channel|message|tool|" + SHAPE_TOKENS, re.IGNORECASE)
_USUAL_TOKENS, _LIKE_LENGTH = 1536, 0.8


@dataclass(frozen=True)
class ChatSettings:
    """See `vk.load_model`."""

    prompt: str | None = None
    system: str | None = None
    max_new_tokens: int | None = None
    thinking: bool = False
    one_tile: bool = False
    choose: str | None = None
    generation_options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        Wording(self.prompt, self.system)
        require_choice("choose", self.choose, (None, "likelihood"))
        if self.max_new_tokens is not None:
            require_positive("max_new_tokens", self.max_new_tokens)


@dataclass(frozen=True, eq=False)
class Row:
    """A message as the network reads it. `inputs` is whatever else a kind of model has prepared for it."""

    message: Message
    tokens: list[int]
    inputs: Any = None


class Replier(HubModel, SelfPaced):
    """Greedy replies unless the user asks for others, whatever sampling or penalties the checkpoint suggests.

    Attributes:
        max_new_tokens: None leaves the limit to the task, with room for reasoning on top.
    """

    gives_costs = True

    def __init__(self, parts: Parts, settings: ChatSettings) -> None:
        super().__init__(parts)
        self.max_new_tokens = settings.max_new_tokens
        self._settings = settings
        self._decoding = Decoding(settings.generation_options)
        config, own = self.core.config, self.core.generation_config.eos_token_id
        stops = [*(own if isinstance(own, list) else [own]), self.tokenizer.eos_token_id, *self._decoding.stops]
        self._stops: list[int] = [token for token in dict.fromkeys(stops) if token is not None]
        if not self._stops:
            raise InputError(f"{self.name} names no eos_token_id, so nothing would end its answers")
        self._has_encoder = config.is_encoder_decoder or config.get_text_config().is_encoder_decoder
        self._has_encoder &= config.model_type != "vision-encoder-decoder"  # Donut's decoder reads the prompt
        # A reply must follow its prompt with nothing in between.
        self.tokenizer.side, self.tokenizer.filler = "right" if self._has_encoder else "left", self._stops[0]
        self._needs_generate = adapts_inputs(self.network) or self._decoding.searches
        # Prompt tuning puts its own tokens before the padding.
        self._takes_padding = not adapts_inputs(self.network)
        self._shares_prefixes = can_share_prefixes(self.core) and not (self._needs_generate or self._decoding.passed)
        self._made_template: Template | None = None
        self.coordinates = habit_of(config.model_type, getattr(self.processor, "image_processor", None))
        if self._template is None and settings.system is not None:
            raise InputError(f"{self.name} has no chat template, and so no system message; put its text in prompt=")
        added = self.tokenizer.added_tokens_decoder
        special = {number: token.content for number, token in added.items() if token.special}
        self._special = re.compile("|".join(map(re.escape, special.values())) or "(?!)")
        self._unspoken = {number for number, text in special.items() if not _STRUCTURE.search(text)}

    @property
    def details(self) -> dict[str, str | None]:  # type: ignore[override]
        return super().details | {
            "prompt": self._settings.prompt,
            "max_new_tokens": None if self.max_new_tokens is None else str(self.max_new_tokens),
            "thinking": "True" if self._thinks else None,
            "system": self._settings.system,
            "generation": self._decoding.text,
            "choose": self._settings.choose,
        }

    @property
    def _template(self) -> Template | None:
        """Made again if the user has given the processor another template."""
        if not (source := getattr(self.processor, "chat_template", None)):
            return None
        if self._made_template is None or self._made_template.source != source:
            owner = self.processor if hasattr(self.processor, "image_processor") else self.tokenizer
            options = {"thinking": self._settings.thinking, "system": self._settings.system}
            self._made_template = Template(owner, self.tokenizer, self._stops, **options)  # type: ignore[arg-type]
        return self._made_template

    @property
    def _thinks(self) -> bool:
        return self._template is not None and self._template.thinks

    @property
    def own_wording(self) -> Wording:
        return Wording(self._settings.prompt, self._settings.system, hides_options=self._settings.choose is not None)

    def forward(self, batch: Batch) -> Prediction:
        """As a module it gives tensors."""
        prediction = ChatModel.__call__(self, batch)
        prediction.confidence = torch.as_tensor(prediction.confidence, dtype=torch.float32)
        prediction.cost = torch.as_tensor(prediction.cost, dtype=torch.float32)
        return prediction

    def work_through(self, requests: Iterable[Request], work: Work) -> abc.Generator[Exchange, None, None]:
        """Workers decode and tokenise ahead, while this thread drives the device."""
        stages = run_stages(
            in_batches(requests, work.batch_size or self.batch_size, _has_video),
            self._prepare,
            self._answer,
            work.workers,
            lambda request: request.subject,
            weigh=self._weigh,
            read_ahead=work.read_ahead,
        )
        with closing(stages):
            for batch, replies in stages:
                exchanges = list(zip(batch, replies, strict=True))
                for request, reply in exchanges:
                    work.keep(request, reply)
                yield from exchanges

    def _prepare(self, requests: Sequence[Request]) -> list[Row]:
        """The work that needs no device. Several threads may be in here at once."""
        messages = []
        for request in requests:
            seed = int(seeds_for(0, [request.question_id])[0]) if request.seed is None else request.seed
            subject = request.subject[0].upper() + request.subject[1:]
            messages.append(
                Message(subject, self._turns_in(request), self._label_tokens(request.label), seed, request.tools)
            )
        return self._read(messages)

    def _answer(self, requests: Sequence[Request], rows: Sequence[Row]) -> list[Reply]:
        if self._settings.choose:
            with self._running():
                return [self._likeliest_option(request, row) for request, row in zip(requests, rows, strict=True)]
        written: dict[Row, Written] = {}
        with self._running():
            for limit in {request.max_tokens for request in requests}:
                alike = [row for request, row in zip(requests, rows, strict=True) if request.max_tokens == limit]
                written |= zip(alike, self._reply(alike, limit), strict=True)
        confidence = torch.tensor([written[row].log_probability for row in rows]).exp()
        require_numbers(confidence, [request.subject for request in requests])
        return [
            Reply(
                self._text(written[row].tokens),
                CUT if written[row].cut else OK,
                confidence=probability,
                cost=written[row].cost,
                prompt_tokens=len(row.tokens),
                reply_tokens=len(written[row].tokens) + (not written[row].cut),
                tool_calls=calls_in(self._text(written[row].tokens), self.tokenizer) if row.message.tools else (),
                columns=self._columns_of(row),
            )
            for row, probability in zip(rows, confidence.tolist(), strict=True)
        ]

    def _likeliest_option(self, request: Request, row: Row) -> Reply:
        """Each option's text is scored as the reply, by its mean log probability for a token."""
        if not request.options:
            raise InputError(f"choose='likelihood' needs options, and {request.subject} has none")
        # Without the token that ends a reply, which is no part of the option.
        labels = [tokens[:-1] or tokens for option in request.options if (tokens := self._label_tokens(option))]
        asked = [replace(row, message=replace(row.message, label=tokens)) for tokens in labels]
        for each in asked:
            self._room(each)
        # Rows that the processor prepared together would be prepared again as a group, which not every model takes.
        groups = [asked] if self._takes_padding else [[each] for each in asked]
        costs = torch.tensor([each.cost for group in groups for each in self._write(group, 1)])
        shares = (-costs / torch.tensor(list(map(len, labels)))).softmax(0)
        require_numbers(shares[:1], [request.subject])
        best = int(shares.argmax())
        letters = list(ascii_uppercase[: len(labels)])
        cost = -math.log(max(float(shares[letters.index(request.label)]), 1e-38)) if request.label in letters else None
        return Reply(letters[best], confidence=float(shares[best]), cost=cost, prompt_tokens=len(row.tokens))

    def _columns_of(self, row: Row) -> dict[str, int]:
        """What the run keeps of how this row was prepared."""
        return {}

    def _turns_in(self, request: Request) -> Sequence[Turn]:
        raise NotImplementedError

    def _weigh(self, requests: Sequence[Request]) -> float:
        """The bytes that their decoded media take."""
        return 0

    def _read(self, messages: Sequence[Message]) -> list[Row]:
        raise NotImplementedError

    def _write(self, rows: Sequence[Row], limit: int) -> list[Written]:
        raise NotImplementedError

    def _continue(self, prefixes: Sequence[Prefix], rows: Sequence[Row], limit: int) -> list[Written]:
        rests = [row.tokens[prefix.length :] for row, prefix in zip(rows, prefixes, strict=True)]
        choose = self._decoding.chooser([row.message.seed for row in rows], limit, self.device)
        labels = [row.message.label for row in rows]
        return continue_prefixes(
            self.core, self.device, prefixes, rests, labels, choose=choose, stops=self._stops, limit=limit
        )

    def _generate(self, arguments: Mapping[str, Any], rows: Sequence[Row], limit: int) -> list[Written]:
        tokenizer = getattr(self.processor, "tokenizer", self.processor)
        generator = Generator(generator_of(self.network), self._decoding, self._stops, tokenizer)
        return generator.write(
            arguments, limit, [row.message.label for row in rows], [row.message.seed for row in rows]
        )

    def _reply(self, rows: Sequence[Row], limit: int) -> list[Written]:
        rooms = list(map(self._room, rows))
        replies: dict[int, Written] = {}
        # Llama 4 sharpens its attention from this length on, and counts padding towards it.
        longest = getattr(self.core.config.get_text_config(), "floor_scale", math.inf) if self._takes_padding else 0

        def write(places: Sequence[int], limit: int) -> None:
            # Rows near the end of the context get what is left of it, whatever else is in their batch.
            alike = defaultdict(list)
            for place in places:
                steps = min(limit, rooms[place])
                alike[steps, None if len(rows[place].tokens) + steps < longest else place].append(place)
            for (steps, _), group in alike.items():
                asked = [_without_label(rows[place]) if place in replies else rows[place] for place in group]
                for place, one in zip(group, self._write(asked, steps), strict=True):
                    replies[place] = replace(one, cost=replies.get(place, one).cost)
                write([place for place in group if replies[place].paused], limit)

        write(range(len(rows)), self.max_new_tokens or limit + REASONING_TOKENS * self._thinks)
        if self.max_new_tokens is None and not self._thinks:
            # Some models reason although nothing in their template says so.
            cut = [place for place, reply in replies.items() if reply.cut and rooms[place] > limit]
            write([place for place in cut if _reasons(self._text(replies[place].tokens))], limit + REASONING_TOKENS)
        return [replies[place] for place in range(len(rows))]

    def _room(self, row: Row) -> int:
        """How long a reply can be. Cutting the message would take off its instruction, so a long one is refused."""
        most = getattr(self.core.config.get_text_config(), "max_position_embeddings", None)
        if most is None:
            return 2**31
        length, answer = len(row.tokens), len(row.message.label or [0])
        room = most if self._has_encoder else most - length
        if length > most or room < answer:
            raise InputError(
                f"{row.message.subject} takes {length + answer:,} tokens with its images, prompt and answer; "
                f"{self.name} reads at most {most:,}"
            )
        return room

    def _question_bytes(self) -> int:
        """Keys and values in every layer, twice over since they are copied, and the widest layer's activations."""
        config = self.core.config.get_text_config()
        hidden, heads = getattr(config, "hidden_size", 4096), getattr(config, "num_attention_heads", 1)
        cached = (
            2
            * getattr(config, "num_hidden_layers", 32)
            * hidden
            * (getattr(config, "num_key_value_heads", None) or heads)
        )
        return _USUAL_TOKENS * (2 * cached // heads + 24 * hidden) * self.dtype.itemsize

    def _label_tokens(self, label: str | None) -> list[int] | None:
        if label is None:
            return None
        if self._template is not None:
            return self._template.label_tokens(label)
        tokens = self.tokenizer(text_target=label, add_special_tokens=self._has_encoder)["input_ids"]
        return (
            tokens
            if self._has_encoder and tokens[-1:] in ([stop] for stop in self._stops)
            else [*tokens, self._stops[0]]
        )

    def _as_plain_text(self, turns: Sequence[Turn], special: re.Pattern[str]) -> list[Turn]:
        """A text that spells a special token, such as a reply that is being judged, must not end the turn."""

        def plain(part: Part) -> Part:
            return special.sub(lambda token: f"{token[0][0]} {token[0][1:]}", part) if isinstance(part, str) else part

        return [replace(turn, parts=tuple(map(plain, turn.parts))) for turn in turns]

    def _text(self, tokens: list[int]) -> str:
        text = self.tokenizer.decode([token for token in tokens if token not in self._unspoken])
        return (self._template.open_thought if self._template else "") + text


class Language(Replier):
    """Reads text alone: a judge, or a baseline that shows what can be answered without the image.

    It is a causal model with a chat template, or an encoder and decoder such as Flan-T5, which gets the text as it is.
    """

    @property
    def details(self) -> dict[str, str | None]:  # type: ignore[override]
        return super().details | {"sees": "text only"}

    def _turns_in(self, request: Request) -> Sequence[Turn]:
        if request.media:
            warnings.warn(f"{self.name} reads text alone, so it answers without seeing any image", stacklevel=1)
        turns = [turn.without_media() for turn in request.turns]
        return self._as_plain_text(turns, self._special) if request.quotes else turns

    def _read(self, messages: Sequence[Message]) -> list[Row]:
        if self._template is None:
            tokens = self.tokenizer([message.only_turn(self.name).text for message in messages], verbose=False)[
                "input_ids"
            ]
        else:
            tokens = self._template.apply(messages, self.tokenizer)["input_ids"]
        return list(map(Row, messages, tokens))

    def _write(self, rows: Sequence[Row], limit: int) -> list[Written]:
        if self._shares_prefixes:
            return self._continue(self._prefixes(rows), rows, limit)
        tokens, real = (pad_right if self._has_encoder else pad_left)([row.tokens for row in rows], self._stops[0])
        return self._generate({"input_ids": self.send(tokens), "attention_mask": self.send(real.long())}, rows, limit)

    def _prefixes(self, rows: Sequence[Row]) -> list[Prefix]:
        """Prompts are read in groups of like length, so that little work goes into padding, and answered together."""
        waiting = sorted((row for row in rows if len(row.tokens) > 1), key=lambda row: -len(row.tokens))
        prefixes: dict[Row, Prefix] = {}
        while waiting:
            group = [row for row in waiting if len(row.tokens) >= _LIKE_LENGTH * len(waiting[0].tokens)]
            starts, waiting = [row.tokens[:-1] for row in group], waiting[len(group) :]
            arguments = {"input_ids": self.send(pad_right(starts, self._stops[0])[0])}
            prefixes |= zip(group, read_prefixes(self.core, arguments, list(map(len, starts))), strict=True)
        return [prefixes.get(row, NO_PREFIX) for row in rows]


def _has_video(batch: list[Request]) -> bool:
    return any(isinstance(media, Video) for media in batch[-1].media)


def _without_label(row: Row) -> Row:
    return replace(row, message=replace(row.message, label=None))


def _reasons(reply: str) -> bool:
    return bool(reply.strip()) and (not unwrap(reply).strip() or "</think>" in reply)
