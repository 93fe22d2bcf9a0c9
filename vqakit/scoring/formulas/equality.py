"""When two formulas state the same: values, equations, inequalities, intervals, tuples and sets."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import sympy

from vqakit.scoring.formulas.parsing import Formula, Listing, Relation, Value, parse
from vqakit.scoring.formulas.values import close, magnitude, sampled

# mpmath, on which SymPy's floats rest, keeps its precision in one global.
_ONE_AT_A_TIME = threading.Lock()
# A decimal counts as rounded from two places and two significant digits, so 0.33 is a third and 0.3 is not.
_FEWEST_DIGITS = 2
# Every item of a set is compared with every other.
_MOST_UNORDERED = 12
_INTERVALS = ("()", "(]", "[)", "[]")
_UNORDERED = ("set", "and", "or")


@lru_cache(maxsize=64)
def same_text(answer: str, reference: str) -> bool:
    with _ONE_AT_A_TIME:
        given, wanted = parse(answer), parse(reference)
        return given is not None and wanted is not None and _same(given, wanted)


def _same(answer: Formula, reference: Formula) -> bool:
    if answer == reference:
        return True
    if isinstance(answer, Listing) or isinstance(reference, Listing):
        return _same_listings(_like(answer, reference), _like(reference, answer))
    if isinstance(answer, Relation) and isinstance(reference, Relation):
        return _same_relations(answer, reference)
    if isinstance(answer, Relation):
        # `x + y = 5` answers a question for x + y.
        return answer.sign == "=" and _same(answer.right, reference)
    if isinstance(reference, Relation):
        return reference.sign == "=" and _is_name(reference.left) and _same(answer, reference.right)
    return _same_values(answer, reference)


def _is_name(value: Value) -> bool:
    """Such as `x`, `AB` or `f(x)`."""
    return all(factor.is_Symbol for factor in sympy.Mul.make_args(value.expression))


def _same_values(answer: Value, reference: Value) -> bool:
    samples = sampled(answer.expression, reference.expression)
    rounding = max(_rounding(answer), _rounding(reference))
    return bool(samples) and all(close(*pair) or magnitude(pair[0] - pair[1]) <= rounding for pair in samples)


def _rounding(value: Value) -> sympy.Rational:
    """How far the true value may be from what is written."""
    places = len(value.decimal.partition(".")[2])
    significant = len(value.decimal.replace(".", "").lstrip("-0"))
    return sympy.Rational(1, 2 * 10**places) if min(places, significant) >= _FEWEST_DIGITS else sympy.S.Zero


def _same_relations(answer: Relation, reference: Relation) -> bool:
    """With all on one side, one must be a multiple of the other; for an inequality, a positive one."""
    if answer.sign != reference.sign:
        return False
    if _same(answer.left, reference.left) and _same(answer.right, reference.right):
        return True
    samples = sampled(_difference(answer), _difference(reference))
    if len(samples) < 2 or any(value.is_zero for pair in samples for value in pair):
        return False
    ratios = [given / wanted for given, wanted in samples]
    # `1 < 2` is a multiple of `3 < 5`, and says something else.
    varies = not close(samples[0][0], samples[1][0])
    keeps_direction = answer.sign in ("=", "≠") or bool(ratios[0].is_positive)
    return varies and keeps_direction and all(close(ratio, ratios[0]) for ratio in ratios)


def _difference(relation: Relation) -> sympy.Expr:
    negated = sympy.Mul(-1, relation.right.expression, evaluate=False)
    return sympy.Add(relation.left.expression, negated, evaluate=False)


def _like(formula: Formula, other: Formula) -> Formula:
    """An interval as inequalities, or a ratio as a fraction, where the other formula is written so."""
    if not isinstance(formula, Listing):
        return formula
    values = [item.expression for item in formula.items if isinstance(item, Value)]
    if formula.kind == "ratio" and len(values) == len(formula.items) == 2 and isinstance(other, Value):
        return Value(sympy.Mul(values[0], sympy.Pow(values[1], -1, evaluate=False), evaluate=False))
    variables = _bounded_variables(other)
    if formula.kind not in _INTERVALS or not len(values) == len(formula.items) == 2 or len(variables) != 1:
        return formula
    variable = Value(variables.pop())
    bounds = []
    if not values[0].has(sympy.oo):
        bounds.append(Relation(Value(values[0]), "≤" if formula.kind[0] == "[" else "<", variable))
    if not values[1].has(sympy.oo):
        bounds.append(Relation(variable, "≤" if formula.kind[1] == "]" else "<", Value(values[1])))
    return bounds[0] if len(bounds) == 1 else Listing("and", tuple(bounds))


def _bounded_variables(formula: Formula) -> set[sympy.Symbol]:
    if isinstance(formula, Listing):
        return set().union(*map(_bounded_variables, formula.items))
    is_inequality = isinstance(formula, Relation) and formula.sign in ("<", "≤")
    return set(_difference(formula).free_symbols) if is_inequality and isinstance(formula, Relation) else set()


def _same_listings(answer: Formula, reference: Formula) -> bool:
    if not isinstance(answer, Listing) and not isinstance(reference, Listing):
        return _same(answer, reference)
    if not isinstance(answer, Listing) or not isinstance(reference, Listing):
        return False
    if len(answer.items) != len(reference.items):
        return False
    kinds = {answer.kind, reference.kind}
    if len(kinds) > 1:
        # Solutions may be listed with commas, "and" or "or". Between inequalities those differ.
        lists_solutions = kinds <= {"()", *_UNORDERED}
        if not lists_solutions or _bounded_variables(answer) or _bounded_variables(reference):
            return False
    if all(map(_same, answer.items, reference.items)):
        return True
    # `x = 3, y = 4` is the point (3, 4), and not (4, 3).
    is_point = "()" in kinds and any(len(_unknowns(listing)) > 1 for listing in (answer, reference))
    return not is_point and not kinds.isdisjoint(_UNORDERED) and _same_in_any_order(answer.items, reference.items)


def _unknowns(listing: Listing) -> set[str]:
    """The names that its equations solve for, without subscripts."""
    sides = [item.left.expression for item in listing.items if isinstance(item, Relation)]
    return {side.name.partition("_")[0] for side in sides if side.is_Symbol}


def _same_in_any_order(given: Sequence[Formula], wanted: Sequence[Formula]) -> bool:
    left = list(wanted)
    if len(left) > _MOST_UNORDERED:
        return set(given) == set(wanted)
    for item in given:
        match = next((other for other in left if _same(item, other)), None)
        if match is None:
            return False
        left.remove(match)
    return True
