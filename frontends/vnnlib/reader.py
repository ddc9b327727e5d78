"""Parses a VNN-LIB file of either version into a `Specification`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from frontends.data.source import MIB, Source, read_source, source_of
from frontends.errors import InputError
from frontends.network import Network
from frontends.vnnlib.assertions import formula_of
from frontends.vnnlib.formula import And, Specification
from frontends.vnnlib.names import Entries, Scalars
from frontends.vnnlib.placing import placed
from frontends.vnnlib.syntax import Form, LineError, forms
from frontends.vnnlib.tensors import Tensor, read_head

MAX_BYTES = 64 * MIB

_WITHOUT_MEANING = {"set-logic", "set-info", "set-option", "check-sat", "get-model", "get-value", "exit"}


def read_vnnlib(path: str | os.PathLike[str]) -> Specification:
    """Read a file without a model. The tensors of version 2 are then numbered in the order of their declarations."""
    return _parsed(open_vnnlib(path), None)


def read_region(path: str | os.PathLike[str], network: Network) -> Specification:
    """Read a file of which only the inputs will be used, so that its outputs need not fit the network."""
    return _parsed(open_vnnlib(path), network, inputs_only=True)


def open_vnnlib(path: str | os.PathLike[str]) -> Source:
    """Read the file without parsing it, so that the caller has its name and hash even if parsing times out."""
    return read_source(path, MAX_BYTES)


def parse_vnnlib(name: str, stored: bytes, network: Network) -> Specification:
    """Parse a file's bytes, with each variable numbered by its place in the network's flat input or output."""
    return _parsed(source_of(name, stored, MAX_BYTES), network)


def declared_tensors(source: Source) -> tuple[Tensor, ...]:
    """Return the tensors of a VNN-LIB 2 file, or none for version 1. It reads no more than the first two forms."""
    with _naming(source):
        return _head(source, None, inputs_only=False)[0]


def _parsed(source: Source, network: Network | None, *, inputs_only: bool = False) -> Specification:
    assertions = []
    with _naming(source):
        tensors, rest = _head(source, network, inputs_only=inputs_only)
        names = Entries(tensors) if tensors else Scalars(source.name)
        for form in rest:
            match form.operator, form.operands:
                case "assert", [Form() as claim]:
                    assertions.append(formula_of(claim, names))
                case operator, _ if operator not in _WITHOUT_MEANING:
                    names.declare(form)
    sizes = names.size("X"), names.size("Y")
    return Specification(source.name, source.sha256, *sizes, And(tuple(assertions)), tensors, source.stored)


def _head(
    source: Source, network: Network | None, *, inputs_only: bool
) -> tuple[tuple[Tensor, ...], Iterator[Form]]:
    """Return the declared tensors, of which version 1 has none, and the forms that follow them."""
    rest = forms(source.lines(MAX_BYTES))
    if (first := next(rest, None)) is None or first.operator != "vnnlib-version":
        return (), chain([first] if first else [], rest)
    return placed(read_head(first, rest), network, inputs_only=inputs_only), rest


@contextmanager
def _naming(source: Source) -> Iterator[None]:
    try:
        yield
    except LineError as error:
        raise InputError(f"{source.name}, {error}") from None
