"""An ONNX network as a subject. A sample is a question for a command, and its prediction is the command's result."""
