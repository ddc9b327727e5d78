"""RNN, GRU and LSTM, unrolled over the length of the sequence."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from frontends.ir import Array
from frontends.onnx.algebra import matrix_product, multiply, product, shift
from frontends.onnx.limits import MOST_STEPS, UnsupportedError
from frontends.onnx.operators import activations as functions
from frontends.onnx.operators.arithmetic import add, subtract, times
from frontends.onnx.operators.table import operator, require
from frontends.onnx.tensors import Tensor, Variable, assemble, builder_of, finite, integers, lift, move

Activation = Callable[[Variable], Variable]
State = Sequence[Tensor]
"""The hidden state, and for an LSTM the cell state too. Each has the shape (batch, hidden)."""

_ACTIVATIONS: dict[str, tuple[Callable[..., Variable], tuple[str, ...]]] = {
    "relu": (functions.relu, ()),
    "tanh": (functions.tanh, ()),
    "sigmoid": (functions.sigmoid, ()),
    "softplus": (functions.softplus, ()),
    "softsign": (functions.softsign, ()),
    "leakyrelu": (functions.leaky_relu, ("alpha",)),
    "elu": (functions.elu, ("alpha",)),
    "hardsigmoid": (functions.hard_sigmoid, ("alpha", "beta")),
}
"""The function for each name of an activation, and the parameters that it takes."""


@dataclass(frozen=True)
class _Gates:
    """The weights of one direction. Those of the gates are stacked along the first axis, in ONNX's order."""

    of_input: Array
    of_state: Array
    biases: Array
    """The input's biases and the state's, with shape (2, gates * hidden)."""
    activations: Sequence[Activation]

    def from_input(self, x: Variable, first: int, stop: int) -> Variable:
        rows = self._rows(first, stop)
        return shift(matrix_product(x, self.of_input[rows].T), self.biases[0, rows])

    def from_state(self, state: Tensor, first: int, stop: int) -> Tensor:
        rows = self._rows(first, stop)
        if not isinstance(state, Variable):
            return self.biases[1, rows]  # a constant state is 0, as `_unrolled` lifts any other
        return shift(matrix_product(state, self.of_state[rows].T), self.biases[1, rows])

    def sums(self, x: Variable, state: Tensor, first: int, stop: int) -> Variable:
        """Return the arguments of the gates numbered from `first` to before `stop`, side by side."""
        return add(self.from_input(x, first, stop), self.from_state(state, first, stop))

    def _rows(self, first: int, stop: int) -> slice:
        hidden = self.of_state.shape[1]
        return slice(first * hidden, stop * hidden)


@operator("RNN")
def rnn(
    x: Variable,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    **options: Any,
) -> list[Tensor]:
    def cell(gates: _Gates, _: int, x: Variable, state: State) -> State:
        return [gates.activations[0](gates.sums(x, state[0], 0, 1))]

    return _unrolled(cell, ["Tanh"], x, (w, r, b), lengths, [initial_h], **options)


@operator("GRU")
def gru(
    x: Variable,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **options: Any,
) -> list[Tensor]:
    def cell(gates: _Gates, _: int, x: Variable, state: State) -> State:
        (hidden,), (squash, bend) = state, gates.activations
        update, reset = _split(squash(gates.sums(x, hidden, 0, 2)), 2)
        if linear_before_reset:
            recalled: Tensor = times(reset, gates.from_state(hidden, 2, 3))
        else:
            recalled = gates.from_state(times(reset, hidden), 2, 3)
        new = bend(add(gates.from_input(x, 2, 3), recalled))
        # With one product, where (1 - update) new + update hidden has two, the relaxation leaves one gap.
        return [add(new, product(update, subtract(hidden, new)))]

    return _unrolled(cell, ["Sigmoid", "Tanh"], x, (w, r, b), lengths, [initial_h], **options)


@operator("LSTM")
def lstm(
    x: Variable,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    input_forget: int = 0,
    **options: Any,
) -> list[Tensor]:
    require("input_forget", input_forget, 0)

    def cell(gates: _Gates, direction: int, x: Variable, state: State) -> State:
        (hidden, memory), (squash, bend, emit) = state, gates.activations
        sums, new = gates.sums(x, hidden, 0, 3), bend(gates.sums(x, hidden, 3, 4))
        if peepholes is None:
            admit, output, keep = _split(squash(sums), 3)
            memory = _weighted([admit, keep], [new, memory])
        else:
            peeps, arguments = finite(peepholes)[direction].reshape(3, -1), _split(sums, 3)
            before = lift(x.builder, memory)
            admit, keep = (squash(add(arguments[i], multiply(before, peeps[i]))) for i in (0, 2))
            memory = _weighted([admit, keep], [new, before])
            output = squash(add(arguments[1], multiply(memory, peeps[1])))
        return [product(output, emit(memory)), memory]

    defaults = ["Sigmoid", "Tanh", "Tanh"]
    return _unrolled(cell, defaults, x, (w, r, b), lengths, [initial_h, initial_c], **options)


def _unrolled(
    cell: Callable[[_Gates, int, Variable, State], State],
    defaults: Sequence[str],
    x: Tensor,
    weights: tuple[Tensor, Tensor, Tensor | None],
    lengths: Tensor | None,
    initial: Sequence[Tensor | None],
    *,
    activations: Sequence[bytes] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    direction: str = "forward",
    hidden_size: int | None = None,  # it follows from the weights
    layout: int = 0,
    **others: Any,
) -> list[Tensor]:
    """Run `cell` along the sequence. Return the hidden states of all time steps, and then each final state."""
    if others:  # such as `clip`, whose place in the formulas the standard leaves open
        raise UnsupportedError(f"attribute {', '.join(others)}")
    require("direction", direction, "forward", "reverse", "bidirectional")

    require("layout", layout, 0)  # onnxruntime runs no other
    x = lift(builder_of(x, *initial, *weights), x)
    sequence, of_input, of_state = x.places, finite(weights[0]), finite(weights[1])
    (steps, batch, _), (directions, width, hidden) = sequence.shape, of_state.shape
    if steps > MOST_STEPS:
        raise UnsupportedError(f"over {MOST_STEPS:,} time steps")
    if lengths is not None and set(integers(lengths, "length")) != {steps}:
        raise UnsupportedError("a sequence that is shorter than its tensor")
    biases = np.zeros((directions, 2 * width)) if weights[2] is None else finite(weights[2])
    parameters = {"alpha": iter(activation_alpha), "beta": iter(activation_beta)}
    names = [name.decode(errors="replace") for name in activations] or [*defaults] * directions
    chosen = [_activation(name, parameters) for name in names]

    def first(given: Tensor | None, way: int) -> Tensor:
        own = np.zeros((batch, hidden)) if given is None else move(given, lambda each: each[way])
        return lift(x.builder, own) if isinstance(own, Variable) or own.any() else own

    outputs: list[Tensor] = []
    finals = []
    for way in range(directions):
        own = chosen[way * len(defaults) : (way + 1) * len(defaults)]
        gates = _Gates(of_input[way], of_state[way], biases[way].reshape(2, -1), own)
        state: State = [first(each, way) for each in initial]
        by_time = {}
        for time in range(steps)[:: -1 if way or direction == "reverse" else 1]:
            state = cell(gates, way, x.view(sequence[time]), state)
            by_time[time] = state[0]
        outputs += [by_time[time] for time in range(steps)]
        finals.append(state)
    every = assemble(
        outputs, lambda each: np.reshape(each, (directions, steps, batch, hidden)).swapaxes(0, 1)
    )
    return [every, *(assemble(each, np.array) for each in zip(*finals, strict=True))]


def _activation(name: str, parameters: dict[str, Iterator[float]]) -> Activation:
    """Return the activation of this name. Each one that takes an alpha or a beta uses up the next in its list."""
    if name.lower() not in _ACTIVATIONS:
        raise UnsupportedError(f"the activation {name}")
    function, takes = _ACTIVATIONS[name.lower()]
    given = {key: next(parameters[key], None) for key in takes}
    if None in given.values():  # the standard and onnxruntime have different defaults
        raise UnsupportedError(f"the activation {name} without its {' and '.join(takes)}")
    return partial(function, **given)


def _split(x: Variable, parts: int) -> list[Variable]:
    return [x.view(places) for places in np.split(x.places, parts, axis=-1)]


def _weighted(gates: Sequence[Variable], values: Sequence[Tensor]) -> Variable:
    """Return the sum of each gate times its value, as one node."""
    rows = assemble(gates, lambda parts: np.stack(parts, axis=-1)[..., None, :])
    total = matrix_product(rows, assemble(values, lambda parts: np.stack(parts, axis=-1)[..., None]))
    return total.view(total.places[..., 0, 0])
