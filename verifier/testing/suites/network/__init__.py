"""An ONNX network as a subject. A sample is a request of `verifier.api`, and its prediction is the result."""
