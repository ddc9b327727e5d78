"""Joins the two networks of a VNN-LIB 2 file into one product network, on which the file is an ordinary one.

Inputs that the file asserts to be equal become one entry of the joint input. As two entries, they would confine the
region to a plane of no volume, which neither bounds on boxes nor samples can follow.

Sharing an entry is sound because an assertion outside every `or` holds at every unsafe input. The assertions are all
kept, and are read again on the joint input, where such an equality says 0 <= 0.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

import numpy as np

from frontends.data.messages import quoted
from frontends.data.source import Source
from frontends.errors import InputError
from frontends.ir import Array
from frontends.network import Network, Port
from frontends.product import Copy, product_of
from frontends.stopping import with_checkpoints
from frontends.vnnlib.formula import And, Formula, Inequality, Or
from frontends.vnnlib.reader import declared_networks, parse_vnnlib


def joint_network(source: Source, first: Network, other: Network | None) -> Network:
    """Return the network that a file's variables are numbered on: `first` itself, unless the file declares two.

    The joint input is the first network's, followed by the entries of the second that equal no earlier one.
    """
    if (second := _second_model(source, first, other)) is None:
        return first
    size = first.input_size
    apart = Copy.of(first), Copy.of(second, size + np.arange(second.input_size))
    read = parse_vnnlib(source.name, source.stored, product_of(apart, first.inputs + second.inputs))
    earliest = _earliest_equal(read.formula, read.input_size)[size:]
    is_new = earliest == apart[1].reads
    reads = np.concatenate([np.arange(size), size - 1 + is_new.cumsum()])[earliest]
    return product_of([apart[0], Copy.of(second, reads)], (*first.inputs, *_parts(second.inputs, is_new)))


def _second_model(source: Source, first: Network, other: Network | None) -> Network | None:
    declared = declared_networks(source)
    if len(declared) < 2:
        if other is not None:
            raise InputError(f"{source.name} is about one network; leave --other out")
        return None
    names = [quoted(each.name) for each in declared]
    if not declared[1].is_copy:
        if other is None:
            raise InputError(
                f"{source.name} declares a second network, {names[1]}; give its model with --other (in Python, "
                "`other`)"
            )
        return other
    if other is not None and _identity(other) != _identity(first):
        raise InputError(
            f"{source.name} declares {names[1]} equal to {names[0]}, but {other.name} is not the same model as "
            f"{first.name}; leave --other out, or declare it isomorphic-to"
        )
    return first


def _identity(network: Network) -> object:
    return network.sha256, dict(network._external_sha256), network.outputs, network.head


def _earliest_equal(formula: Formula, size: int) -> Array:
    """For each input, return the first one that a chain of asserted equalities ties it to, which may be itself."""
    earlier, orders = list(range(size)), set(_orders(formula))

    def root(position: int) -> int:
        while earlier[position] != position:
            earlier[position] = earlier[earlier[position]]
            position = earlier[position]
        return position

    for low, high in with_checkpoints(orders):
        if (high, low) in orders:
            first, last = sorted((root(low), root(high)))
            earlier[last] = first
    return np.array([root(position) for position in range(size)])


def _orders(formula: Formula) -> Iterator[tuple[int, int]]:
    """Yield (i, j) for each X_i <= X_j that is asserted with no alternative."""
    match formula:
        case And(parts) | Or((_,) as parts):
            for part in with_checkpoints(parts):
                yield from _orders(part)
        case Inequality(coefficients, bound=0, strict=False) if len(coefficients) == 2:
            high, low = sorted(coefficients, key=coefficients.__getitem__)
            if low.side == high.side == "X" and coefficients[low] == -coefficients[high]:
                yield low.position, high.position


def _parts(ports: tuple[Port, ...], is_kept: Array) -> Iterator[Port]:
    """Yield what is left of each port when only some entries of the flat input are kept."""
    for port, end in zip(ports, accumulate(port.size for port in ports), strict=True):
        if kept := np.flatnonzero(is_kept[end - port.size : end]).tolist():
            levels = port.levels and tuple(port.levels[entry] for entry in kept)
            yield replace(port, name=f"other {port.name}", shape=(len(kept),), levels=levels)
