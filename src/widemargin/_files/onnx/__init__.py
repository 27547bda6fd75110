"""Models as ONNX graphs. This package needs the extra ``onnx``."""
