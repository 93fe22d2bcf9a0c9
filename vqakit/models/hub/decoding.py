"""Choosing tokens, greedily or by each question's own seed, and writing replies through `generate`."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vqakit.errors import InputError, name_some
from vqakit.models.hub.base import core_of

Choose = Callable[[Tensor, int, Tensor | slice], Tensor]
"""Maps the logits, the step and the rows that are still writing to their next tokens."""

# In the order in which transformers applies them.
_WARPERS = {
    "temperature": "TemperatureLogitsWarper",
    "top_h": "TopHLogitsWarper",
    "top_k": "TopKLogitsWarper",
    "top_p": "TopPLogitsWarper",
    "min_p": "MinPLogitsWarper",
    "typical_p": "TypicalLogitsWarper",
    "epsilon_cutoff": "EpsilonLogitsWarper",
    "eta_cutoff": "EtaLogitsWarper",
}
# What a checkpoint says about these is part of its format. The rest of its generation settings are suggestions.
_STRUCTURAL = {"bos_token_id", "decoder_start_token_id", "forced_bos_token_id", "suppress_tokens"}
_OURS = {"max_length", "num_return_sequences", "pad_token_id", "return_dict_in_generate", "output_scores"}
_NOISE_SIZE = 2**22
_FEWEST_STEPS_BEFORE_PAUSE = 16


@dataclass(frozen=True)
class Written:
    """One reply.

    Attributes:
        tokens: without the end token.
        log_probability: of the tokens and the end token.
        cost: the negative log-likelihood of the label, or NaN.
        paused: the rest of its batch had finished, so it was left to be written again without them.
    """

    tokens: list[int]
    cut: bool
    log_probability: float
    cost: float
    paused: bool = False


class Decoding:
    """The user's `generation_options`. Sampling is done here, since transformers draws for a whole batch at once.

    Attributes:
        passed: the options that only `generate` knows, such as penalties and beams.
        stops: further tokens that end a reply.
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        import transformers

        known = vars(transformers.GenerationConfig()).keys()
        if unknown := [name for name in options if name not in known or name in _OURS]:
            raise InputError(
                f"generation_options cannot hold {name_some(unknown)}. It takes the fields of transformers' "
                "GenerationConfig that shape one reply, such as temperature, top_p, num_beams and max_new_tokens."
            )
        given = {name: value for name, value in options.items() if value is not None}
        self.text = json.dumps(given, sort_keys=True, default=str) if given else None
        shaping = [name for name in _WARPERS if name in given]
        self.samples = given.get("do_sample", bool(shaping)) and given.get("temperature") != 0
        self.stops: list[int] = np.atleast_1d(given.get("eos_token_id", [])).astype(int).tolist()
        self.passed = {name: given[name] for name in given.keys() - {*_WARPERS, "do_sample", "eos_token_id"}}
        self.searches = self.passed.get("num_beams", 1) != 1
        if self.samples and self.searches:
            raise InputError("generation_options may ask for sampling or for beams, and not for both")
        try:
            self._warpers = [
                getattr(transformers, _WARPERS[name])(given[name] if name == "top_k" else float(given[name]))
                for name in shaping
                if self.samples and given[name] and (name == "top_k" or given[name] != 1)
            ]
        except (TypeError, ValueError) as error:
            raise InputError(f"generation_options: {error}") from None

    def chooser(self, seeds: Sequence[int], steps: int, device: torch.device) -> Choose:
        """The largest of the logits plus Gumbel noise is a draw from their softmax, and rounding seldom changes it.

        Each question and step takes its own stretch of one long table of noise, so no draw depends on the batch.
        """
        if not self.samples:
            return lambda logits, step, rows: logits.argmax(-1)
        drawn = [np.random.default_rng(seed).integers(_NOISE_SIZE, size=steps) for seed in seeds]
        starts = torch.from_numpy(np.stack(drawn)).to(device)

        def sample(logits: Tensor, step: int, rows: Tensor | slice) -> Tensor:
            scores = logits.float()
            for warp in self._warpers:
                scores = warp(None, scores)
            stretches = _noise(scores.shape[-1], device).unfold(0, scores.shape[-1], 1)
            return (scores + stretches[starts[rows, step]]).argmax(-1)

        return sample


class Generator:
    """Replies and the cost of labels through `generate`, which knows every architecture."""

    def __init__(self, network: Any, decoding: Decoding, stops: list[int], tokenizer: Any) -> None:
        from transformers import GenerationConfig, GenerationMixin

        self._network, self._decoding, self._stops = network, decoding, stops
        # Janus's own method, which also draws pictures, drops logits processors when it writes text.
        plain = network.config.model_type == "janus"
        self._call = functools.partial(GenerationMixin.generate, core_of(network)) if plain else network.generate
        neutral = GenerationConfig._get_default_generation_params()
        own = [getattr(part, "generation_config", None) for part in network.modules()]
        suggested = {name for config in own if config for name in config.to_diff_dict()} & vars(
            GenerationConfig()
        ).keys()
        suggested -= {*_STRUCTURAL, "cache_implementation", "transformers_version", "_from_model_config"}
        self._plain = {name: neutral.get(name) for name in suggested} | {
            "max_length": None,
            "use_cache": True,
            "pad_token_id": stops[0],
            "eos_token_id": stops,
        }
        self._asked = decoding.passed | ({"tokenizer": tokenizer} if "stop_strings" in decoding.passed else {})

    def write(
        self, arguments: Mapping[str, Any], limit: int, labels: Sequence[list[int] | None], seeds: Sequence[int]
    ) -> list[Written]:
        device = next(value.device for value in arguments.values() if isinstance(value, Tensor))
        costs = torch.full((len(labels),), torch.nan)
        if any(labels):
            wanted, real = pad_right([label or [] for label in labels], self._stops[0])
            costs = label_costs(self._force(arguments, wanted.to(device)), real)
        if self._decoding.searches:
            tokens, _ = self._generate(arguments, limit, None, self._asked)
            return as_written(tokens, self._force(arguments, tokens), costs, self._stops)
        choose = self._decoding.chooser(seeds, limit, device)
        pause = _Pause(self._stops, limit, device)
        tokens, scores = self._generate(arguments, limit, choose, self._asked | {"stopping_criteria": [pause]})
        return as_written(tokens, scores, costs, self._stops, paused=bool(pause.met))

    def _force(self, arguments: Mapping[str, Any], tokens: Tensor) -> Tensor:
        """Forcing `generate` leaves positions, masks and token types to each architecture's own code."""
        free = dict.fromkeys(("eos_token_id", "forced_bos_token_id", "suppress_tokens"))
        return self._generate(arguments, tokens.shape[1], lambda _, step, __: tokens[:, step], free)[1]

    def _generate(
        self, arguments: Mapping[str, Any], steps: int, choose: Choose | None, options: Mapping[str, Any]
    ) -> tuple[Tensor, Tensor]:
        """The new tokens and, where they were chosen here, their log-probabilities."""
        starts: list[int] = []
        chosen: list[Tensor] = []
        scores: list[Tensor] = []

        def process(so_far: Tensor, logits: Tensor) -> Tensor:
            starts.append(so_far.shape[1])
            if choose is None:
                return logits
            # On some devices `generate` takes a step too many, and then undoes it.
            chosen.append(choose(logits, min(len(chosen), steps - 1), slice(None)))
            scores.append(log_probability(logits, chosen[-1]))
            return torch.full_like(logits, -torch.inf).scatter(1, chosen[-1][:, None], 0)

        settings = {**self._plain, **options, "max_new_tokens": steps, "logits_processor": [process]}
        written = self._call(**arguments, **settings)
        if not starts:
            raise InputError(
                f"The generate method of {type(self._network).__name__} takes no logits processor, so its replies "
                "cannot be read here. Pass vk.validate a function that takes a Batch."
            )
        tokens = written[:, starts[0] :]
        if choose is None:
            return tokens, torch.empty(0)
        ours, given = (torch.stack(each[: tokens.shape[1]], dim=1) for each in (chosen, scores))
        # A row that a stop string has ended is filled up with end tokens, which the model did not choose.
        return tokens, given.where(ours == tokens, 0)


class _Pause:
    """`generate` computes every row until the last has ended. This ends it if few are left, with far to go."""

    def __init__(self, stops: list[int], limit: int, device: torch.device) -> None:
        self._stops, self._limit, self._steps = torch.tensor(stops).to(device), limit, 0
        self.met = torch.zeros((), dtype=torch.bool, device=device)

    def __call__(self, tokens: Tensor, scores: Any, **_: Any) -> Tensor:
        self._steps += 1
        if _FEWEST_STEPS_BEFORE_PAUSE <= self._steps <= self._limit // 4:
            writing = ~ends_reply(tokens[:, -1], self._stops)
            self.met = self.met | (writing.sum() * 4 <= len(tokens))
        return self.met.expand(len(tokens))


def as_written(tokens: Tensor, scores: Tensor, costs: Tensor, stops: list[int], paused: bool = False) -> list[Written]:
    """From the tokens chosen at each step and their log-probabilities. What follows an end token is ignored."""
    tokens, scores = tokens.cpu(), scores.cpu()
    ends = ends_reply(tokens, torch.tensor(stops)).long()
    ended = ends.cumsum(1)
    totals = scores.where(ended - ends == 0, 0).sum(1)
    rows = zip(tokens.tolist(), (ended == 0).sum(1).tolist(), totals.tolist(), costs.tolist(), strict=True)
    return [
        Written(row[:length], length == len(row), total, cost, paused and length == len(row))
        for row, length, total, cost in rows
    ]


def ends_reply(tokens: Tensor, stops: Tensor) -> Tensor:
    return (tokens[..., None] == stops).any(-1)


def label_costs(scores: Tensor, real: Tensor) -> Tensor:
    """From the log-probabilities of padded labels. A row without a label costs NaN."""
    real = real.to(scores.device)
    return -scores.where(real, 0).sum(1).where(real[:, 0], torch.nan)


def log_probability(logits: Tensor, tokens: Tensor) -> Tensor:
    """Pick each token's log-probability from logits with one more axis, in float32 whatever the model's type."""
    return logits.float().log_softmax(-1).gather(-1, tokens[..., None])[..., 0]


def still_going(going: Tensor) -> Tensor:
    """The places that are True. Their count is the one thing for which a step waits for the device."""
    return going.int().argsort(descending=True, stable=True)[: int(going.sum())]


def pad_right(rows: Sequence[Sequence[int]], filler: int = 0) -> tuple[Tensor, Tensor]:
    """Return the rows as one int64 tensor, and a mask that is True at their own tokens."""
    width = max(map(len, rows))
    tokens = torch.tensor([[*row, *[filler] * (width - len(row))] for row in rows], dtype=torch.long)
    return tokens, torch.arange(width) < torch.tensor([len(row) for row in rows])[:, None]


def pad_left(rows: Sequence[Sequence[int]], filler: int) -> tuple[Tensor, Tensor]:
    tokens, real = pad_right([row[::-1] for row in rows], filler)
    return tokens.flip(1), real.flip(1)


@functools.lru_cache(maxsize=2)
def _noise(vocabulary: int, device: torch.device) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).gumbel(size=_NOISE_SIZE + vocabulary)).float().to(device)
