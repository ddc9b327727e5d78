"""Converts the S-expression of an assertion to linear inequalities over exact rationals, in either VNN-LIB version."""

import re
from fractions import Fraction
from itertools import pairwise

from frontends.data.messages import quoted
from frontends.vnnlib.formula import And, Formula, Inequality, Or, Variable
from frontends.vnnlib.names import Names
from frontends.vnnlib.syntax import Form, LineError

MAX_BITS = 8192
"""The most bits in a numerator or denominator, so that a short file cannot demand unbounded arithmetic."""

_NUMBER = re.compile(r"[+-]?(\d{1,1100}(\.\d{0,1100})?|\.\d{1,1100})([eE][+-]?\d{1,3})?", re.ASCII)

_Sum = dict[Variable | None, Fraction]
"""A linear term: each variable's coefficient, and the constant under None. Zeros are left out."""


def formula_of(form: Form, names: Names) -> Formula:
    operator, operands = form.operator, form.operands
    if operator in ("and", "or"):
        inner = [operand for operand in operands if isinstance(operand, Form)]
        if not inner or len(inner) < len(operands):
            raise LineError(form.line, f"'{operator}' joins formulas; put each one in parentheses")
        parts = tuple(formula_of(part, names) for part in inner)
        return And(parts) if operator == "and" else Or(parts)
    if operator not in ("<=", "<", ">=", ">", "=", "==", "!="):
        raise LineError(form.line, f"cannot read {quoted(operator)}; use and, or, <=, <, >=, >, == or !=")
    if len(operands) < 2:
        raise LineError(form.line, f"'{operator}' lacks an operand; give it two")
    terms = [_term(operand, names, form.line) for operand in operands]
    if operator == "!=":
        if len(terms) > 2:
            raise LineError(form.line, "'!=' has more than two operands; compare two at a time")
        return Or(tuple(_inequality(low, high, True, form.line) for low, high in (terms, terms[::-1])))
    ascending = [] if operator.startswith(">") else list(pairwise(terms))
    if not operator.startswith("<"):
        ascending += pairwise(reversed(terms))
    chain = tuple(_inequality(low, high, operator in ("<", ">"), form.line) for low, high in ascending)
    return chain[0] if len(chain) == 1 else And(chain)


def _inequality(low: _Sum, high: _Sum, strict: bool, line: int) -> Inequality:
    difference = _add([low, _negated(high)], line)
    coefficients = {variable: value for variable, value in difference.items() if variable is not None}
    return Inequality(coefficients, -difference.get(None, Fraction(0)), strict, line)


def _term(item: Form | str, names: Names, line: int) -> _Sum:
    if isinstance(item, str):
        return _atom(item, names, line)
    terms = [_term(operand, names, item.line) for operand in item.operands]
    match item.operator, terms:
        case "+", [_, *_]:
            return _add(terms, item.line)
        case "-", [only]:
            return _negated(only)
        case "-", [first, *rest]:
            return _add([first, *map(_negated, rest)], item.line)
        case "*", [_, *_]:
            return _multiply(terms, item.line)
        case "/", [first, *rest] if rest:
            if any(set(divisor) != {None} for divisor in rest):
                raise LineError(item.line, "a division by 0 or by a variable; divide by other numbers only")
            reciprocals: list[_Sum] = [{None: 1 / divisor[None]} for divisor in rest]
            return _multiply([first, *reciprocals], item.line)
        case lone, [] if _NUMBER.fullmatch(lone):
            return _atom(lone, names, item.line)
    raise LineError(item.line, f"cannot read the term {quoted(item.operator)}; use +, -, * or / on operands")


def _atom(token: str, names: Names, line: int) -> _Sum:
    if _NUMBER.fullmatch(token):
        value = _limited(Fraction(token), line)
        return {None: value} if value else {}
    if (variable := names.variable(token, line)) is not None:
        return {variable: Fraction(1)}
    raise LineError(
        line, f"{quoted(token)} is neither a declared variable nor a number such as -0.5 or 1e-3; correct it"
    )


def _negated(term: _Sum) -> _Sum:
    return {key: -value for key, value in term.items()}


def _add(terms: list[_Sum], line: int) -> _Sum:
    total: _Sum = {}
    for term in terms:
        for key, value in term.items():
            total[key] = _limited(total[key] + value, line) if key in total else value
    return {key: value for key, value in total.items() if value}


def _multiply(terms: list[_Sum], line: int) -> _Sum:
    *constants, last = sorted(terms, key=lambda term: bool(term.keys() - {None}))
    factor = Fraction(1)
    for constant in constants:
        if constant.keys() - {None}:
            raise LineError(line, "a product of variables is not linear; multiply by numbers only")
        factor = _limited(factor * constant.get(None, 0), line)
    return {key: _limited(value * factor, line) for key, value in last.items() if factor}


def _limited(value: Fraction, line: int) -> Fraction:
    if max(value.numerator.bit_length(), value.denominator.bit_length()) > MAX_BITS:
        raise LineError(line, f"a number needs more than the limit of {MAX_BITS} bits; use fewer digits")
    return value
