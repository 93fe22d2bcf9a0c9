"""An expression's values at a few points, with a bound on the size of every number on the way.

Two expressions that agree to 30 digits at unrelated points are taken for equal. That needs no simplifying, which has
no bound on its time.
"""

import random
from collections.abc import Sequence
from functools import reduce

import sympy

_DIGITS = 60
_TOLERANCE = sympy.Float("1e-30")
_NOISE = sympy.Float("1e-50")
# Enough for 1000! and for 3^2025.
_MOST_BITS = 10_000
_LARGEST = sympy.Float(2) ** _MOST_BITS
_LARGEST_ARGUMENT = 10_000
_LARGEST_FACTORIAL = 1000
_SCALES = (1, 3, 10, 100)
# An absolute value or an even root shows itself only on the other side of a sign change, which may be far out.
_FAR_SCALES = (-1, -100, 10**9, -(10**9))
_NAMED_VALUES = {"e": sympy.E.evalf(_DIGITS), "i": sympy.I}


class _NoValue(Exception):
    """It is undefined, or too large to work out."""


def sampled(*expressions: sympy.Expr) -> list[list[sympy.Expr]]:
    """For each point, the value of each expression. Points at which one has no value are left out."""
    signed = any(map(_hides_a_sign, expressions))
    has_variables = any(expression.free_symbols for expression in expressions)
    scales = _SCALES + (_FAR_SCALES if signed else ()) if has_variables else (1,)
    samples = []
    for scale in scales:
        try:
            samples.append([_value(expression, scale) for expression in expressions])
        except _NoValue:
            continue
    return samples


def _hides_a_sign(expression: sympy.Expr) -> bool:
    """As `|x|` and the root of `x^2` do. Otherwise variables are positive, so that `ln(xy)` is `ln x + ln y`."""
    roots = (part for part in sympy.preorder_traversal(expression) if part.is_Pow and not part.exp.is_Integer)
    return expression.has(sympy.Abs) or any(root.base.is_Pow and root.base.free_symbols for root in roots)


def close(first: sympy.Expr, second: sympy.Expr) -> bool:
    if first.is_Rational and second.is_Rational:
        return bool(first == second)
    return bool(magnitude(first - second) <= _TOLERANCE * magnitude(first))


def magnitude(number: sympy.Expr) -> sympy.Expr:
    """Near enough to the absolute value, and cheaper."""
    real, imaginary = number.evalf(_DIGITS).as_real_imag()
    return abs(real) + abs(imaginary)


def _value(expression: sympy.Expr, scale: int) -> sympy.Expr:
    """A Rational as long as it can be exact, and otherwise a float, which may be complex."""
    if expression.is_Symbol:
        return _NAMED_VALUES.get(expression.name) or _point(expression.name, scale)
    arguments = [_value(argument, scale) for argument in expression.args]
    if not arguments:
        return _checked(expression)
    if expression.is_Add:
        return reduce(_sum, arguments)
    if expression.is_Mul:
        return reduce(lambda product, factor: _checked(product * factor), arguments)
    if expression.is_Pow:
        return _checked(_power(*arguments))
    return _checked(_applied(expression.func, arguments))


def _point(name: str, scale: int) -> sympy.Rational:
    return scale * sympy.Rational(random.Random(f"{name} {scale}").randrange(200_000, 1_000_000), 1_000_003)


def _sum(first: sympy.Expr, second: sympy.Expr) -> sympy.Expr:
    total = _checked(first + second)
    cancelled = not total.is_Rational and magnitude(total) <= _NOISE * magnitude(first)
    return sympy.S.Zero if cancelled else total


def _power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    if magnitude(exponent) > _LARGEST_ARGUMENT:
        raise _NoValue
    if base.is_Rational and exponent.is_Integer:
        if _bits(base) * abs(exponent) > 2 * _MOST_BITS:
            raise _NoValue
        return base**exponent
    if base.is_zero:
        return base**exponent
    if base.is_negative and exponent.is_Rational and exponent.q % 2 and not exponent.is_Integer:
        # At school the cube root of -8 is -2.
        return (-1) ** (exponent.p % 2) * _power(-base, exponent)
    return sympy.Pow(base.evalf(_DIGITS), exponent.evalf(_DIGITS), evaluate=False)


def _applied(function: type[sympy.Function], arguments: Sequence[sympy.Expr]) -> sympy.Expr:
    counts = function in (sympy.factorial, sympy.binomial)
    largest = _LARGEST_FACTORIAL if counts else _LARGEST_ARGUMENT
    if function not in (sympy.log, sympy.Abs) and any(magnitude(argument) > largest for argument in arguments):
        raise _NoValue
    if counts and all(argument.is_Integer for argument in arguments):
        return function(*arguments)
    if counts and not all(argument.is_positive for argument in arguments):
        raise _NoValue
    value = _checked(function(*(argument.evalf(_DIGITS) for argument in arguments)))
    # The sine of a rounded pi is not quite 0.
    is_zero = function in (sympy.sin, sympy.cos, sympy.tan, sympy.cot, sympy.log) and magnitude(value) < _NOISE
    return sympy.S.Zero if is_zero else value


def _checked(number: sympy.Expr) -> sympy.Expr:
    if number.is_Rational:
        if _bits(number) > _MOST_BITS:
            raise _NoValue
        return number
    number = number.evalf(_DIGITS)
    parts = number.as_real_imag()
    if not all(part.is_Number and part.is_finite for part in parts):
        raise _NoValue
    if any(part and not 1 / _LARGEST < abs(part) < _LARGEST for part in parts):
        raise _NoValue
    return number


def _bits(number: sympy.Rational) -> int:
    return int(max(abs(number.p), number.q).bit_length())
