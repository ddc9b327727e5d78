"""Parses a VNN-LIB file of either version into a `Specification`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from frontends.data.source import MIB, Source, read_source, source_of
from frontends.errors import InputError
from frontends.network import Network
from frontends.vnnlib.assertions import formula_of
from frontends.vnnlib.formula import And, Specification
from frontends.vnnlib.names import Entries, Scalars
from frontends.vnnlib.networks import Declaration, read_head
from frontends.vnnlib.placing import Layout, placed
from frontends.vnnlib.syntax import Form, LineError, forms

MAX_BYTES = 64 * MIB

File = str | os.PathLike[str] | Source
"""A path, or what `open_vnnlib` has read from it, since a pipe can be read only once."""

_WITHOUT_MEANING = {"set-logic", "set-info", "set-option", "check-sat", "get-model", "get-value", "exit"}


def read_vnnlib(path: File) -> Specification:
    """Read a file without a model. The tensors of version 2 are then numbered in the order of their declarations."""
    return _parsed(open_vnnlib(path), None)


def read_region(path: File, network: Network) -> Specification:
    """Read a file of which only the inputs will be used, so that its outputs need not fit the network."""
    return _parsed(open_vnnlib(path), network, inputs_only=True)


def open_vnnlib(path: File) -> Source:
    """Read the file without parsing it, so that the caller has its name and hash even if parsing times out."""
    return path if isinstance(path, Source) else read_source(path, MAX_BYTES)


def parse_vnnlib(name: str, stored: bytes, network: Network) -> Specification:
    """Parse a file's bytes, with each variable numbered by its place in the network's flat input or output.

    For a file of two networks, `network` is the product that `joint_network` gives.
    """
    return _parsed(source_of(name, stored, MAX_BYTES), network)


def declared_networks(source: Source) -> list[Declaration]:
    """Return the networks of a VNN-LIB 2 file, or none for version 1. It reads no assertion."""
    with _naming(source):
        return read_head(forms(source.lines(MAX_BYTES), until="assert"))[0]


def _parsed(source: Source, network: Network | None, *, inputs_only: bool = False) -> Specification:
    assertions = []
    with _naming(source):
        declared, rest = read_head(forms(source.lines(MAX_BYTES)))
        tensors, *sizes = placed(declared, network, inputs_only=inputs_only) if declared else Layout((), 0, 0)
        names = Entries(tensors) if declared else Scalars(source.name)
        for form in rest:
            match form.operator, form.operands:
                case "assert", [Form() as claim]:
                    assertions.append(formula_of(claim, names))
                case operator, _ if operator not in _WITHOUT_MEANING:
                    names.declare(form)
    inputs, outputs = (names.size("X"), names.size("Y")) if isinstance(names, Scalars) else sizes
    formula = And(tuple(assertions))
    return Specification(source.name, source.sha256, inputs, outputs, formula, tensors, source.stored)


@contextmanager
def _naming(source: Source) -> Iterator[None]:
    try:
        yield
    except LineError as error:
        raise InputError(f"{source.name}, {error}") from None
