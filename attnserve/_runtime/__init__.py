"""The model file, and running it with ONNX Runtime."""
