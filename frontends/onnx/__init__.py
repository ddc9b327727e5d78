"""The ONNX reader: a file becomes a `Network`, whose IR has been checked against onnxruntime."""

from frontends.onnx.files import Source
from frontends.onnx.reader import read_network

__all__ = ["Source", "read_network"]
