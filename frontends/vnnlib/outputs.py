"""Works out with which outputs a model must be loaded, to answer a VNN-LIB 2 file."""

import os

from frontends import onnx
from frontends.data.messages import counted, listed
from frontends.data.source import is_stored
from frontends.errors import InputError, inside
from frontends.onnx.files import name_of, read_file
from frontends.vnnlib.networks import hidden_in
from frontends.vnnlib.reader import File, declared_networks, open_vnnlib


def outputs_for(specification: File, model: onnx.Source, number: int = 0) -> tuple[str, ...]:
    """Return the ONNX names of the outputs of the declared network `number`, followed by those of its hidden tensors.

    Return none if the model's default, its only float output, will do. A pipe also gives none, because looking into it
    would use it up. Whatever is loaded is later matched to the declarations, so a default that misfits is refused.
    """
    if not _can_be_read_twice(specification) or not _can_be_read_twice(model):
        return ()
    declared = declared_networks(source := open_vnnlib(specification))
    if number >= len(declared):
        return ()
    outputs = declared[number].with_role("output")
    hidden = [tensor.onnx_name for tensor in hidden_in(declared, declared[number]) if tensor.onnx_name]
    names = [tensor.onnx_name for tensor in outputs if tensor.onnx_name]
    if not names and len(outputs) + len(hidden) > 1:
        with inside(name_of(model)):
            names = [value.name for value in read_file(model).model.graph.output]
        # Otherwise a surplus declaration could be matched, by its order, to a hidden tensor.
        if len(names) != len(outputs):
            raise InputError(
                f"{source.name} declares {counted(len(outputs), 'output')}, but {name_of(model)} "
                f"has {len(names)} ({listed(names)}); declare them all, in that order"
            )
    return tuple(dict.fromkeys(names + hidden))


def _can_be_read_twice(source: object) -> bool:
    return not isinstance(source, str | os.PathLike) or is_stored(os.fspath(source))
