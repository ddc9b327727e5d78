"""What comes in: the conditional-affine IR, the ONNX reader, VNN-LIB and data files. Not public."""
