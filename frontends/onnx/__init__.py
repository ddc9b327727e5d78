"""The ONNX reader: a file becomes a `Network`, whose IR has been checked against onnxruntime."""

from frontends.onnx.reader import Source, read_network

__all__ = ["Source", "read_network"]
