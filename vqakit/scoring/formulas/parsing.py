"""A plain formula as SymPy expressions that are not worked out. It is read once from left to right."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import sympy

_MOST_NESTED = 25
_ANGLE_FUNCTIONS = {name: getattr(sympy, name) for name in ("sin", "cos", "tan", "cot", "sec", "csc")}
_INVERSES = {"sin": sympy.asin, "cos": sympy.acos, "tan": sympy.atan}
_FUNCTIONS = _ANGLE_FUNCTIONS | {f"arc{name}": inverse for name, inverse in _INVERSES.items()}
_FUNCTIONS |= {"ln": sympy.log, "log": sympy.log, "lg": sympy.log, "exp": sympy.exp, "abs": sympy.Abs}
_CONSTANTS = {"pi": sympy.pi, "infty": sympy.oo}
_COMMANDS = ("frac", "sqrt", "binom")
_GREEK = ("alpha", "beta", "gamma", "delta", "epsilon", "theta", "lambda", "mu", "rho", "sigma", "tau", "phi", "omega")
_KEYWORDS = sorted([*_FUNCTIONS, *_CONSTANTS, *_COMMANDS, *_GREEK], key=len, reverse=True)
# Capitals in a row name a segment or a point's angle, and four small letters are a word. Others are factors.
_TOKEN = re.compile(
    rf"\\?(?:{'|'.join(_KEYWORDS)})|\b(?:and|or)\b|\\[a-zA-Z]+|\\[{{}}]|\d+(?:\.\d+)?(?:[eE][+-]?\d{{1,3}}(?!\d))?|\.\d+"
    r"|∠ ?\w+|[A-Z]{2,}|[A-Za-z][a-z]{3,}|\S"
)
_MIXED_NUMBER = re.compile(r"(?<![\w.^{/])(\d+)(?: ?(\\frac ?(?:\{\d+\} ?\{\d+\}|\d\d))| (\d+/\d+))(?![\d.^])")
_MEMBERSHIP = re.compile(r"^\w ?\\in(?![a-z])")
_RELATIONS = ("=", "≠", "<", "≤", ">", "≥")
_REVERSED = {">": "<", "≥": "≤"}
_CLOSING = {"(": (")", "]"), "[": (")", "]"), "{": ("}",), "\\{": ("\\}",)}
_SEPARATORS = {",": ",", ";": ",", "and": "and", "or": "or", "cup": "or"}


@dataclass(frozen=True)
class Value:
    """`decimal` is its text, where it is written as one decimal number and so may be rounded."""

    expression: sympy.Expr
    decimal: str = ""


@dataclass(frozen=True)
class Relation:
    """`sign` is one of = ≠ < ≤."""

    left: Value
    sign: str
    right: Value


@dataclass(frozen=True)
class Listing:
    """`kind` is a pair of brackets, "set", "and", "or" or "ratio". A list without brackets is a tuple, "()"."""

    kind: str
    items: tuple["Formula", ...]


Formula: TypeAlias = Value | Relation | Listing


class _NoFormula(Exception):
    pass


def parse(text: str) -> Formula | None:
    text = _MEMBERSHIP.sub("", text)
    text = _MIXED_NUMBER.sub(lambda mixed: f"({mixed[1]}+{mixed[2] or mixed[3]})", text)
    if text.count(r"\pm") == 1:
        text = " or ".join(text.replace(r"\pm", sign) for sign in "+-")
    parser = _Parser(text)
    try:
        formula = parser.listing()
    except _NoFormula:
        return None
    return None if parser.next else formula


def _power(base: sympy.Expr, exponent: sympy.Expr | int) -> sympy.Expr:
    return sympy.Pow(base, exponent, evaluate=False)


def _times(*factors: sympy.Expr | int) -> sympy.Expr:
    return sympy.Mul(*factors, evaluate=False)


def _is_number(token: str) -> bool:
    return re.match(r"\.?[0-9]", token) is not None and token.isascii()


def _is_name(token: str) -> bool:
    return (token.isalpha() and token not in _SEPARATORS) or token.startswith("∠")


class _Parser:
    """Each method reads one level of precedence, from the loosest to the tightest."""

    def __init__(self, text: str) -> None:
        known = {*_KEYWORDS, "cup"}
        self._tokens = [
            token[1:] if token[0] == "\\" and token[1:] in known else token for token in _TOKEN.findall(text)
        ]
        self._place = 0
        self._depth = 0
        self._in_bars = False
        self._in_angle = False

    @property
    def next(self) -> str:
        return self._tokens[self._place] if self._place < len(self._tokens) else ""

    def listing(self) -> Formula:
        items = [self._relations()]
        separators = set()
        while self.next in _SEPARATORS:
            while self.next in _SEPARATORS:
                separators.add(_SEPARATORS[self._take()])
            items.append(self._relations())
        if len(items) == 1:
            return items[0]
        if "or" in separators:
            return Listing("or", tuple(items))
        is_tuple = separators == {","} and not any(isinstance(item, Relation) for item in items)
        return Listing("()" if is_tuple else "and", tuple(items))

    def _relations(self) -> Formula:
        sides = [self._ratio()]
        signs = []
        while self.next in _RELATIONS:
            signs.append(self._take())
            sides.append(self._ratio())
        if not signs:
            return sides[0]
        if set(signs) == {"="}:
            # `P = (1, 2)` names a point, and the steps of `x = 2 + 3 = 5` do not matter.
            first, last = sides[0], sides[-1]
            return Relation(first, "=", last) if isinstance(first, Value) and isinstance(last, Value) else last
        relations = []
        for sign, (left, right) in zip(signs, pairwise(map(_as_value, sides)), strict=True):
            relations.append(
                Relation(right, _REVERSED[sign], left) if sign in _REVERSED else Relation(left, sign, right)
            )
        return relations[0] if len(relations) == 1 else Listing("and", tuple(relations))

    def _ratio(self) -> Formula:
        terms = [self._sum()]
        while self._accept(":"):
            terms.append(self._sum())
        return terms[0] if len(terms) == 1 else Listing("ratio", tuple(terms))

    def _sum(self) -> Formula:
        start = self._place
        first = self._product()
        if self.next not in ("+", "-"):
            written = "".join(self._tokens[start : self._place])
            return Value(_expression(first), written) if re.fullmatch(r"-?\d*\.\d+", written) else first
        terms = [_expression(first)]
        while self.next in ("+", "-"):
            terms.append(_expression(self._product()))
        return Value(sympy.Add(*terms, evaluate=False))

    def _product(self) -> Formula:
        first = self._signed()
        factors = []
        while self.next in ("*", "/") or self._factor_follows():
            divides = self.next == "/"
            if self.next in ("*", "/"):
                self._take()
            factor = _expression(self._signed())
            factors.append(_power(factor, -1) if divides else factor)
        return Value(_times(_expression(first), *factors)) if factors else first

    def _factor_follows(self) -> bool:
        """Whether a product goes on without a sign. In `2 3` and `x2` it does not."""
        if _is_number(self.next):
            return self._tokens[self._place - 1] in (")", "}", "pi")
        return self.next in ("(", "{") or _is_name(self.next) or (self.next == "|" and not self._in_bars)

    def _signed(self) -> Formula:
        if self._accept("-"):
            return Value(_times(-1, _expression(self._deeper(self._signed))))
        return self._deeper(self._signed if self._accept("+") else self._raised)

    def _raised(self) -> Formula:
        base = self._atom()
        if self._accept("!"):
            base = Value(sympy.factorial(_expression(base), evaluate=False))
        if self._accept("°") and self._in_angle:
            base = Value(_times(_expression(base), sympy.pi, sympy.Rational(1, 180)))
        if self._accept("^"):
            base = Value(_power(_expression(base), _expression(self._signed())))
        return base

    def _atom(self) -> Formula:
        token = self._take()
        if token in _CLOSING:
            return self._bracketed(token)
        if _is_number(token):
            return Value(sympy.Rational(token))
        if token in _CONSTANTS:
            return Value(_CONSTANTS[token])
        if token in _COMMANDS:
            return Value(self._command(token))
        if token in _FUNCTIONS:
            return Value(self._function(token))
        if token == "|" and not self._in_bars:
            self._in_bars = True
            inside = _expression(self._sum())
            self._in_bars = False
            self._require("|")
            return Value(sympy.Abs(inside, evaluate=False))
        if not _is_name(token):
            raise _NoFormula
        return Value(sympy.Symbol(token.replace(" ", "") + self._subscript()))

    def _bracketed(self, opening: str) -> Formula:
        start = self._place
        inside = self.listing()
        closing = self._take()
        if closing not in _CLOSING[opening]:
            raise _NoFormula
        # Brackets round a tuple, as in a matrix of one row, do not list its items again.
        is_list = isinstance(inside, Listing) and inside.kind == "()" and self._has_own_comma(start)
        items = inside.items if is_list and isinstance(inside, Listing) else (inside,)
        if opening == "\\{" or (opening == "{" and is_list):
            return Listing("set", items)
        return Listing(opening + closing, items) if is_list else inside

    def _has_own_comma(self, start: int) -> bool:
        depth = 0
        for token in self._tokens[start : self._place - 1]:
            depth += (token in _CLOSING) - (token in (")", "]", "}", "\\}"))
            if not depth and token in (",", ";"):
                return True
        return False

    def _command(self, name: str) -> sympy.Expr:
        if name == "frac":
            return _times(self._argument(), _power(self._argument(), -1))
        if name == "binom":
            return sympy.binomial(self._argument(), self._argument(), evaluate=False)
        degree = sympy.Integer(2)
        if self._accept("["):
            degree = _expression(self._sum())
            self._require("]")
        return _power(self._operand(), _power(degree, -1))

    def _argument(self) -> sympy.Expr:
        r"""A group, or one character: `\frac12` has two arguments."""
        if len(self.next) > 1 and self.next.isdigit():
            self._tokens[self._place : self._place + 1] = self.next[0], self.next[1:]
        return self._operand()

    def _function(self, name: str) -> sympy.Expr:
        base = sympy.Integer(10) if name == "lg" else None
        if name == "log" and self._accept("_"):
            base = self._argument()
        exponent = self._argument() if self._accept("^") else None
        function = _FUNCTIONS[name]
        if name in _INVERSES and exponent == _times(-1, 1):
            function, exponent = _INVERSES[name], None
        outer, self._in_angle = self._in_angle, name in _ANGLE_FUNCTIONS
        value = function(self._function_argument(), evaluate=False)
        self._in_angle = outer
        if base is not None:
            value = _times(value, _power(sympy.log(base, evaluate=False), -1))
        return value if exponent is None else _power(value, exponent)

    def _function_argument(self) -> sympy.Expr:
        r"""Without brackets it runs to the next sign or function, as in `\sin 2x \cos x`."""
        if self.next in ("(", "{"):
            return self._operand()
        factors = [_expression(self._signed())]
        while _is_name(self.next) and self.next not in _FUNCTIONS:
            factors.append(_expression(self._signed()))
        return _times(*factors)

    def _subscript(self) -> str:
        if not self._accept("_"):
            return ""
        if not self._accept("{"):
            return "_" + self._take()
        text = "_"
        while not self._accept("}"):
            text += self._take()
        return text

    def _operand(self) -> sympy.Expr:
        return _expression(self._deeper(self._atom))

    def _deeper(self, read: Callable[[], Formula]) -> Formula:
        """Every recursion passes through here."""
        self._depth += 1
        if self._depth > _MOST_NESTED:
            raise _NoFormula
        formula = read()
        self._depth -= 1
        return formula

    def _take(self) -> str:
        if not (token := self.next):
            raise _NoFormula
        self._place += 1
        return token

    def _accept(self, token: str) -> bool:
        found = self.next == token
        self._place += found
        return found

    def _require(self, token: str) -> None:
        if not self._accept(token):
            raise _NoFormula


def _as_value(formula: Formula) -> Value:
    if not isinstance(formula, Value):
        raise _NoFormula
    return formula


def _expression(formula: Formula) -> sympy.Expr:
    return _as_value(formula).expression
