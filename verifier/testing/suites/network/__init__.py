"""Tests an ONNX network in a suite. A sample is a request of `verifier.api`, and its prediction is the result."""
