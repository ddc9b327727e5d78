"""Parses the S-expressions of a VNN-LIB file into a `Specification`."""

import os
import re
from fractions import Fraction
from itertools import pairwise

from frontends.data.messages import quoted
from frontends.data.source import MIB, Source, read_source, source_of
from frontends.errors import InputError
from frontends.vnnlib.formula import And, Formula, Inequality, Or, Specification, Variable
from frontends.vnnlib.syntax import Form, LineError, forms

MAX_BYTES = 64 * MIB
MAX_BITS = 8192
"""The most bits in a numerator or denominator, so that a short file cannot demand unbounded arithmetic."""

_NUMBER = re.compile(r"[+-]?(\d{1,1100}(\.\d{0,1100})?|\.\d{1,1100})([eE][+-]?\d{1,3})?", re.ASCII)
_VARIABLE = re.compile(r"([XY])_(0|[1-9]\d{0,8})", re.ASCII)
_WITHOUT_MEANING = {"set-logic", "set-info", "set-option", "check-sat", "get-model", "get-value", "exit"}

_Sum = dict[Variable | None, Fraction]
"""A linear term: each variable's coefficient, and the constant under None. Zeros are left out."""

_Declared = dict[str, Variable]


def read_vnnlib(path: str | os.PathLike[str]) -> Specification:
    return _parsed(open_vnnlib(path))


def open_vnnlib(path: str | os.PathLike[str]) -> Source:
    """Read the file without parsing it, so that the caller has its name and hash even if parsing times out."""
    return read_source(path, MAX_BYTES)


def parse_vnnlib(name: str, stored: bytes) -> Specification:
    return _parsed(source_of(name, stored, MAX_BYTES))


def _parsed(source: Source) -> Specification:
    declared: _Declared = {}
    assertions = []
    try:
        for form in forms(source.lines(MAX_BYTES)):
            match form.operator, form.operands:
                case "declare-const", [str(name), str(sort)]:
                    declared[name.upper()] = _variable(name, sort, form.line)
                case "declare-fun", [str(name), Form([]), str(sort)]:
                    declared[name.upper()] = _variable(name, sort, form.line)
                case "assert", [Form() as claim]:
                    assertions.append(_formula(claim, declared))
                case (("vnnlib-version" | "declare-network"), _):
                    raise LineError(form.line, "this is VNN-LIB 2; write the property in version 1")
                case operator, _ if operator not in _WITHOUT_MEANING:
                    raise LineError(form.line, "expected (declare-const NAME Real) or (assert (FORMULA))")
    except LineError as error:
        raise InputError(f"{source.name}, {error}") from None
    inputs, outputs = (_count(side, declared, source.name) for side in "XY")
    return Specification(source.name, source.sha256, inputs, outputs, And(tuple(assertions)), source.stored)


def _variable(name: str, sort: str, line: int) -> Variable:
    match = _VARIABLE.fullmatch(name.upper())
    if not match:
        raise LineError(line, f"unknown name {quoted(name)}; call inputs X_0, X_1, ... and outputs Y_0, ...")
    if sort.lower() != "real":
        raise LineError(line, f"{name} is declared as {quoted(sort)}; declare it as Real")
    return Variable("X" if match[1] == "X" else "Y", int(match[2]))


def _count(side: str, declared: _Declared, name: str) -> int:
    count = sum(variable.side == side for variable in declared.values())
    for position in range(count):
        if f"{side}_{position}" not in declared:
            raise InputError(f"{name} does not declare {side}_{position}; number from 0, without gaps")
    return count


def _formula(form: Form, declared: _Declared) -> Formula:
    operator, operands = form.operator, form.operands
    if operator in ("and", "or"):
        inner = [operand for operand in operands if isinstance(operand, Form)]
        if not inner or len(inner) < len(operands):
            raise LineError(form.line, f"'{operator}' joins formulas; put each one in parentheses")
        parts = tuple(_formula(part, declared) for part in inner)
        return And(parts) if operator == "and" else Or(parts)
    if operator not in ("<=", "<", ">=", ">", "="):
        raise LineError(form.line, f"cannot read {quoted(operator)}; use and, or, <=, <, >=, > or =")
    if len(operands) < 2:
        raise LineError(form.line, f"'{operator}' lacks an operand; give it two")
    terms = [_term(operand, declared, form.line) for operand in operands]
    ascending = [] if operator.startswith(">") else list(pairwise(terms))
    if not operator.startswith("<"):
        ascending += pairwise(reversed(terms))
    chain = tuple(_inequality(low, high, operator in ("<", ">"), form.line) for low, high in ascending)
    return chain[0] if len(chain) == 1 else And(chain)


def _inequality(low: _Sum, high: _Sum, strict: bool, line: int) -> Inequality:
    difference = _add([low, _negated(high)], line)
    coefficients = {variable: value for variable, value in difference.items() if variable is not None}
    return Inequality(coefficients, -difference.get(None, Fraction(0)), strict, line)


def _term(item: Form | str, declared: _Declared, line: int) -> _Sum:
    if isinstance(item, str):
        return _atom(item, declared, line)
    terms = [_term(operand, declared, item.line) for operand in item.operands]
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
            return _atom(lone, declared, item.line)
    raise LineError(item.line, f"cannot read the term {quoted(item.operator)}; use +, -, * or / on operands")


def _atom(token: str, declared: _Declared, line: int) -> _Sum:
    if token.upper() in declared:
        return {declared[token.upper()]: Fraction(1)}
    if _NUMBER.fullmatch(token):
        value = _limited(Fraction(token), line)
        return {None: value} if value else {}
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
