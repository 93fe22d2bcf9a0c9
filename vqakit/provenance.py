"""What a user's function or object is made of: its code, the values bound to it, and the torch modules that it holds.

Only digests are kept, since a bound value may be a key or a path. No search can be complete, so callers that must be
sure check behaviour too.
"""

import dis
import hashlib
import inspect
import re
import site
import sys
import sysconfig
from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import cache, lru_cache, partial
from itertools import islice, pairwise
from numbers import Number
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_DEEPEST, _MOST_VISITS, _MOST_ITEMS = 10, 50_000, 1000
_LIBRARY_DEPTH = 2
_PLAIN = (str, bytes, Number, type(None), PurePath, Enum, re.Pattern, range, np.generic)
# Where and how fast a model runs is no part of what it answers.
_PLACEMENT = re.compile(r"(?i)_?(device|batch_size|(local_)?rank|world_size|num_workers|training)")
_MUTATORS = frozenset(
    {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear"}
)
_DEVICE = re.compile(r"cpu|mps|cuda(:\d+)?")


@dataclass
class Provenance:
    """`code` and `arguments` map labels such as `ask.prompt` to digests. The code assigns to the names in `written`."""

    code: dict[str, str] = field(default_factory=dict)
    arguments: dict[str, str] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    modules: list[Any] = field(default_factory=list)


def trace(subject: Any, *, values: bool = True) -> Provenance:
    """Without `values`, only the code and the modules are found, which is quicker."""
    search = _Search(values)
    search.visit(subject, "", 0)
    return search.found


def function_digest(function: Any) -> str:
    """One digest for a function's code and its bound values, apart from those that it changes, such as counters."""
    found = trace(function)
    fixed = [digest for label, digest in found.arguments.items() if found.written.isdisjoint(re.findall(r"\w+", label))]
    return _digest(repr((list(found.code.values()), fixed)))


def name_of_function(function: Any) -> str:
    inner = function.func if isinstance(function, partial) else function
    return str(getattr(inner, "__name__", type(inner).__name__))


class _Search:
    def __init__(self, values: bool) -> None:
        self.found, self._values = Provenance(), values
        self._seen: dict[int, Any] = {}
        self._torch: Any = sys.modules.get("torch")

    def visit(self, value: Any, label: str, depth: int, *, owned: bool = True) -> None:
        """`owned` is false inside a library's object, where only modules and the user's own objects are of interest."""
        if isinstance(value, _PLAIN) or self._is_array(value):
            if owned and self._values and not (isinstance(value, str) and _DEVICE.fullmatch(value)):
                self.found.arguments[label] = _digest(self._shown(value))
            return
        if id(value) in self._seen or depth > _DEEPEST or len(self._seen) > _MOST_VISITS:
            return
        self._seen[id(value)] = value
        if isinstance(value, Mapping | list | tuple | set | frozenset):
            self._container(value, label, depth, owned)
        elif isinstance(value, partial):
            self.visit(value.func, label, depth)
            self._members(dict(enumerate(value.args)) | value.keywords, label, depth)
        elif inspect.ismethod(value):
            self._function(value.__func__, label, depth)
            self.visit(value.__self__, label, depth)
        elif isinstance(value, FunctionType):
            self._function(value, label, depth)
        elif isinstance(value, type):
            self._class(value, depth)
        elif not isinstance(value, ModuleType):
            self._instance(value, label, depth, owned)

    def _container(self, value: Any, label: str, depth: int, owned: bool) -> None:
        if owned and self._values:
            self.found.arguments[label] = _digest(self._shown(value))
        items = value.values() if isinstance(value, Mapping) else () if isinstance(value, set | frozenset) else value
        for place, item in enumerate(islice(items, _MOST_ITEMS)):
            self.visit(item, f"{label}[{place}]", depth + 1, owned=False)

    def _function(self, function: Any, label: str, depth: int) -> None:
        if (wrapped := getattr(function, "__wrapped__", None)) is not None:
            self.visit(wrapped, label, depth)
        if not isinstance(function, FunctionType):
            return
        held: dict[str, Any] = {}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a variable that has no value yet
                held[name] = cell.cell_contents
        if not _is_users(function.__module__) and (depth or wrapped is not None):
            self._members(held, label, depth, owned=False)
            return
        code, names = function.__code__, _names_in(function.__code__)
        self.found.code[label or function.__qualname__] = _digest(_code_text(code))
        if self._values:
            self.found.written |= _written_names(code)
        held |= zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
        held |= (function.__kwdefaults__ or {}) | vars(function)
        for name in _globals_in(code):
            value = function.__globals__.get(name, self)
            if isinstance(value, ModuleType) and _is_users(value.__name__):
                held |= {f"{name}.{inner}": vars(value)[inner] for inner in names if inner in vars(value)}
            elif value is not self:
                held[name] = value
        self._members(held, label, depth)

    def _class(self, kind: type, depth: int) -> None:
        for base in kind.__mro__:
            if _is_users(base.__module__):
                for name, member in list(vars(base).items()):
                    member = getattr(member, "__func__", None) or (
                        member.fget if isinstance(member, property) else member
                    )
                    if (not name.startswith("__") or name == "__call__") and not _PLACEMENT.fullmatch(name):
                        self.visit(member, f"{base.__name__}.{name}", depth + 1)

    def _instance(self, value: Any, label: str, depth: int, owned: bool) -> None:
        members = dict(getattr(value, "__dict__", None) or {})
        for name in getattr(type(value), "__slots__", ()):
            members[name] = getattr(value, name, None)
        users = _is_users(type(value).__module__)
        self.visit(type(value), label, depth)
        if self._torch is not None and isinstance(value, self._torch.nn.Module):
            self._module(value, label, depth)
        elif "__wrapped__" in members:
            self.visit(members["__wrapped__"], label, depth)
        elif users or isinstance(value, SimpleNamespace | Namespace) or not depth:
            self._members(members, label, depth)
        elif not type(value).__module__.startswith(("pandas", "logging", "IPython", "ipykernel", "vqakit.runs")):
            self._members(members, label, max(depth, _DEEPEST - _LIBRARY_DEPTH - owned), owned=False)

    def _module(self, module: Any, label: str, depth: int) -> None:
        self.found.modules.append(module)
        usual = vars(self._torch.nn.Module())
        for name, part in module.named_modules():
            if _is_users(type(part).__module__):
                self.visit(type(part), label, depth)
                members = {key: item for key, item in vars(part).items() if key not in usual}
                self._members(members, ".".join(filter(None, [label, name])), depth)
        if self._values:
            layers = "".join(f"{type(part).__name__}({part.extra_repr()})" for part in module.modules())
            self.found.arguments[".".join(filter(None, [label, "layers"]))] = _digest(layers)

    def _members(self, members: Mapping[Any, Any], label: str, depth: int, *, owned: bool = True) -> None:
        for name, value in members.items():
            if not _PLACEMENT.fullmatch(str(name)) and not str(name).startswith("__"):
                self.visit(value, f"{label}.{name}" if label else str(name), depth + 1, owned=owned)

    def _is_array(self, value: Any) -> bool:
        return isinstance(value, np.ndarray) or (self._torch is not None and isinstance(value, self._torch.Tensor))

    def _shown(self, value: Any, depth: int = 0) -> str:
        """The same text in every process: no addresses, and sets in order. Of long values a spread is taken."""
        if isinstance(value, _PLAIN):
            return "device" if isinstance(value, str) and _DEVICE.fullmatch(value) else repr(value)
        if self._is_array(value):
            with suppress(RuntimeError, ValueError):  # a tensor that has no values yet
                flat = value.reshape(-1)
                return f"{tuple(value.shape)}{self._shown(flat[:: len(flat) // _MOST_ITEMS + 1].tolist(), depth + 1)}"
        if depth < 4 and isinstance(value, Mapping | list | tuple | set | frozenset):
            items: Any = value.items() if isinstance(value, Mapping) else value
            if isinstance(value, set | frozenset):
                items = sorted(repr(item) for item in value if isinstance(item, _PLAIN))
            elif isinstance(value, Mapping):
                items = (pair for pair in items if not _PLACEMENT.fullmatch(str(pair[0])))
            spread = islice(items, 0, None, len(value) // (_MOST_ITEMS // (1 + 9 * depth)) + 1)
            return f"{len(value)}[{','.join(self._shown(item, depth + 1) for item in spread)}]"
        return type(value).__name__


def _code_text(code: CodeType) -> str:
    """What the code does, without its file and line numbers, which change each time that a cell is run."""

    def shown(constant: Any) -> str:
        if isinstance(constant, CodeType):
            return _code_text(constant)
        return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)

    return repr((code.co_code, code.co_names, list(map(shown, code.co_consts))))


def _names_in(code: CodeType) -> list[str]:
    nested = [name for part in code.co_consts if isinstance(part, CodeType) for name in _names_in(part)]
    return list(dict.fromkeys([*code.co_names, *nested]))


@lru_cache(maxsize=1024)
def _globals_in(code: CodeType) -> list[str]:
    """Without attributes: `batch.questions` has nothing to do with a notebook's variable `questions`."""
    nested = [name for part in code.co_consts if isinstance(part, CodeType) for name in _globals_in(part)]
    own = [step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    return list(dict.fromkeys([*own, *nested]))


def _written_names(code: CodeType) -> set[str]:
    """The names that are assigned to, or whose list or dict is changed, as in `calls += 1` and `seen.append(x)`."""
    written = {name for part in code.co_consts if isinstance(part, CodeType) for name in _written_names(part)}
    steps = list(dis.get_instructions(code))
    # In `a.b[c] = d`, the step that stores begins at the same place in the source as those that load `a` and `b`.
    changes = {_start(step) for step in steps if step.opname == "STORE_SUBSCR"}
    for step, following in pairwise(steps):
        stored = step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
        changed = following.opname in ("LOAD_METHOD", "LOAD_ATTR") and following.argval in _MUTATORS
        if isinstance(step.argval, str) and (stored or changed or _start(step) in changes):
            written.add(step.argval)
    return written


def _start(step: dis.Instruction) -> tuple[int | None, int | None] | None:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _is_users(module: str | None) -> bool:
    top = (module or "__main__").partition(".")[0]
    if top == "vqakit" or top in sys.stdlib_module_names:
        return False
    return top == "__main__" or not str(getattr(sys.modules.get(top), "__file__", "")).startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    return (*site.getsitepackages(), site.getusersitepackages(), *map(sysconfig.get_path, ("purelib", "platlib")))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
