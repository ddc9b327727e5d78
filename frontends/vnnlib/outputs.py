"""Works out with which outputs and input sizes a model must be loaded, to answer a VNN-LIB 2 file."""

import os

from frontends import onnx
from frontends.data.messages import counted, listed
from frontends.data.source import is_stored
from frontends.errors import InputError, inside
from frontends.onnx.files import name_of, read_file
from frontends.vnnlib.reader import declared_tensors, open_vnnlib


def outputs_for(specification: str | os.PathLike[str], model: onnx.Source) -> tuple[str, ...]:
    """Return the ONNX names of the outputs that a specification declares, followed by those of its hidden tensors.

    Return none if the model's default, its only float output, will do. A pipe also gives none, because looking into it
    would use it up. Whatever is loaded is later matched to the declarations, so a default that misfits is refused.
    """
    if not _can_be_read_twice(specification) or not _can_be_read_twice(model):
        return ()
    tensors = declared_tensors(open_vnnlib(specification))
    outputs = [tensor for tensor in tensors if tensor.role == "output"]
    hidden = [tensor.onnx_name for tensor in tensors if tensor.role == "hidden" and tensor.onnx_name]
    names = [tensor.onnx_name for tensor in outputs if tensor.onnx_name]
    if not names and len(outputs) + len(hidden) > 1:
        with inside(name_of(model)):
            names = [value.name for value in read_file(model).model.graph.output]
        # Otherwise a surplus declaration could be matched, by its order, to a hidden tensor.
        if len(names) != len(outputs):
            raise InputError(
                f"{os.fspath(specification)} declares {counted(len(outputs), 'output')}, but {name_of(model)} "
                f"has {len(names)} ({listed(names)}); declare them all, in that order"
            )
    return tuple(dict.fromkeys(names + hidden))


def example_shapes_in(specification: str | os.PathLike[str]) -> list[tuple[int, ...]]:
    """Return the shape that a specification declares for its only input, without and with a first axis of size 1."""
    tensors = declared_tensors(open_vnnlib(specification)) if _can_be_read_twice(specification) else ()
    shapes = [tensor.shape for tensor in tensors if tensor.role == "input"]
    if len(shapes) != 1:
        return []
    return [shapes[0][1:], *shapes] if shapes[0][:1] == (1,) else shapes


def _can_be_read_twice(source: onnx.Source) -> bool:
    return not isinstance(source, str | os.PathLike) or is_stored(os.fspath(source))
