"""The value of arithmetic in LaTeX, and whether two formulas are the same."""

import ast
import math
import operator
import re
from collections.abc import Callable

_LONGEST_FORMULA = 200
_DECORATION = re.compile(
    r"\\(?:left|right|text|mathrm|mbox|[,;! ()\[\]])|[$~\s]|\^\{?\\circ\}?|°|\\?%|(?<=\d),(?=\d{3}\b)"
)
_UNIT = re.compile(r"(?<=[\d}i])(?:\{(?:[a-z]+)\}|[cdkm]?m|k?g|degrees?|units?)(?:\^\{?[23]\}?|[²³])?$")
_SPELLINGS = {
    "\\dfrac": "\\frac",
    "\\tfrac": "\\frac",
    "\\cdot": "*",
    "\\times": "*",
    "×": "*",
    "\\pi": "π",
    "\\sqrt": "√",
}
_OPERATIONS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
}


def _plain_formula(text: str) -> str:
    text = _DECORATION.sub("", re.split(r"=|\\approx|≈", text.lower())[-1]).rstrip(".")
    for spelling, plain in _SPELLINGS.items():
        text = text.replace(spelling, plain)
    return _UNIT.sub("", text)


def value_of(formula: str) -> float | None:
    r"""The value of arithmetic in LaTeX. It is parsed and never run, and worked out in floats, so it cannot hang.

    >>> [value_of(text) for text in (r"$\frac{3}{4}$", r"2\sqrt{9} cm", "x + 1", "9^{9^{9}}")]
    [0.75, 6.0, None, None]
    """
    if len(text := _plain_formula(formula)) > _LONGEST_FORMULA:
        return None
    text = re.sub(r"√([\d.]+)", r"√{\1}", text)
    # From the innermost braces outwards.
    for _ in range(text.count("{")):
        text = re.sub(r"\\frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
        text = re.sub(r"√\{([^{}]*)\}", r"((\1)^0.5)", text)
        text = re.sub(r"\^\{([^{}]*)\}", r"^(\1)", text)
    text = re.sub(r"(?<=[\d)])(?=\()|(?<=\))(?=\d)", "*", text.replace("π", f"({math.pi})")).replace("^", "**")
    try:
        return _worked_out(ast.parse(text, mode="eval").body) if re.fullmatch(r"[\d.+*/()-]+", text) else None
    except (SyntaxError, ValueError, ArithmeticError, KeyError):
        return None


def _worked_out(node: ast.AST) -> float:
    if isinstance(node, ast.BinOp):
        return _OPERATIONS[type(node.op)](_worked_out(node.left), _worked_out(node.right))
    if isinstance(node, ast.UnaryOp):
        return _OPERATIONS[type(node.op)](_worked_out(node.operand))
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return float(node.value)
    raise ValueError("not arithmetic")


def same_formula(answer: str, reference: str) -> bool:
    given, wanted = value_of(answer), value_of(reference)
    if given is not None and wanted is not None:
        return round(given, 2) == round(wanted, 2)
    return _plain_formula(answer) == _plain_formula(reference) != ""
