"""Fixes the sizes of a model's inputs that its file leaves open, from what the user states or from their data."""

import re
from collections.abc import Callable, Iterator, Sequence
from math import prod

from onnx import GraphProto, ValueInfoProto

from frontends.errors import InputError
from frontends.ir import Shape

ExampleShapes = Callable[[], Sequence[Shape]]
"""Returns the shapes that one example of the user's data may have, the likeliest first."""

_SIZES = r"[1-9][0-9]{0,17}(?:[,x][1-9][0-9]{0,17})*"


def shape_requests(given: object) -> list[str]:
    """Return `input_shape` as a list of [NAME=]SIZES. From Python it may also be one text, or the sizes themselves."""
    if isinstance(given, str) or not isinstance(given, Sequence):
        return [str(given)]
    return list(given) if all(isinstance(each, str) for each in given) else [",".join(map(str, given))]


def fix_dimensions(graph: GraphProto, requests: Sequence[str], examples: ExampleShapes) -> tuple[str, ...]:
    """Edit the inputs to have the `requests`, each [NAME=]SIZES, or if there is none, the shape of the data.

    Return the sizes of the inputs that were open, as requests that fix them in the same way again.
    """
    stored = {tensor.name for tensor in graph.initializer}
    inputs = {v.name: v for v in graph.input if v.name not in stored and v.type.HasField("tensor_type")}
    were_open, seen = [value for value in inputs.values() if _is_open(value)], set()
    symbols: dict[str, int] = {}
    for request in requests:
        value, sizes = _parsed(request, inputs)
        if value.name in seen:
            raise InputError(f"the shape of the input '{value.name}' is given twice; keep one")
        seen.add(value.name)
        if not any(_fit(value, each, symbols) for each in (sizes, (1, *sizes))):
            raise InputError(
                f"--input-shape {request} does not fit the input '{value.name}', of shape {shown(value)}; "
                "give a size for each axis, and the same size to axes of the same name"
            )
    if not requests and len(inputs) == len(were_open) == 1 and _declared(were_open[0]):
        readings = (each for shape in examples() for each in _readings(shape, _declared(were_open[0])[1:]))
        any(_fit(were_open[0], (1, *each), symbols) for each in readings)
    for value in were_open:
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param in symbols:
                dimension.dim_value = symbols[dimension.dim_param]
    fixed = (value for value in were_open if not _is_open(value))
    return tuple(f"{v.name}={','.join(str(size or 1) for size in _declared(v))}" for v in fixed)


def shown(value: ValueInfoProto) -> str:
    """Return an input's declared shape, such as [N, 3, height, ?]."""
    dimensions = value.type.tensor_type.shape.dim
    return f"[{', '.join(d.dim_param or str(max(d.dim_value, 0) or '?') for d in dimensions)}]"


def _declared(value: ValueInfoProto) -> Shape:
    """Return an input's sizes, with 0 for an open one. Some exporters write -1 for that."""
    return tuple(max(dimension.dim_value, 0) for dimension in value.type.tensor_type.shape.dim)


def _is_open(value: ValueInfoProto) -> bool:
    return not value.type.tensor_type.HasField("shape") or 0 in _declared(value)[1:]


def _parsed(request: str, inputs: dict[str, ValueInfoProto]) -> tuple[ValueInfoProto, Shape]:
    name, _, sizes = request.rpartition("=")
    if not re.fullmatch(_SIZES, sizes := sizes.replace(" ", "")):
        raise InputError(
            f"cannot read --input-shape {request!r}; give whole sizes, such as 3,32,32 or NAME=3,32,32"
        )
    if not name and len(inputs) == 1:
        (name,) = inputs
    if name not in inputs:
        raise InputError(
            f"--input-shape {request} names no input; write NAME={sizes}, with one of {', '.join(inputs)}"
        )
    return inputs[name], tuple(map(int, re.split("[,x]", sizes)))


def _fit(value: ValueInfoProto, sizes: Shape, symbols: dict[str, int]) -> bool:
    """Give an input these sizes if they agree with its own, and with the `symbols` that have a size by now."""
    kind = value.type.tensor_type
    if not kind.HasField("shape"):
        for size in sizes:
            kind.shape.dim.add().dim_value = size
        return True
    if len(sizes) != len(kind.shape.dim):
        return False
    found, changed = dict(symbols), []
    for axis, (dimension, own, size) in enumerate(zip(kind.shape.dim, _declared(value), sizes, strict=True)):
        if axis == 0 and size == 1:  # one example of a batch
            continue
        name = dimension.dim_param.strip("?")
        if size != (own or (found.setdefault(name, size) if name else size)):
            return False
        changed.append((dimension, size))
    for dimension, size in changed:
        dimension.dim_value = size
    symbols.update(found)
    return True


def _readings(example: Shape, declared: Shape) -> Iterator[Shape]:
    """Yield the input shapes that the readers of data can turn an example of this shape into, the plainest first."""
    yield example
    sizes = [size for size in example if size != 1]
    if len(sizes) == sum(size != 1 for size in declared):
        orders = [sizes, [sizes[2], *sizes[:2]], [*sizes[1:], sizes[0]]] if len(sizes) == 3 else [sizes]
        for order in map(iter, orders):
            yield tuple(1 if size == 1 else next(order) for size in declared)
    if len(sizes) == 1 == declared.count(0) and not sizes[0] % (rest := prod(filter(None, declared))):
        yield tuple(size or sizes[0] // rest for size in declared)
