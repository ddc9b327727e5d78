"""The readers of ONNX, VNN-LIB and data files, and the intermediate representation (IR) of networks. Not public."""
