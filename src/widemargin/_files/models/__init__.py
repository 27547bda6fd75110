"""Model files, and exports to ONNX."""
