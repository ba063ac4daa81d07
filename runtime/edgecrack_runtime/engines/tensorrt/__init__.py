"""TensorRT: an ONNX file is built into an engine on the device, cached and run.

`library` imports TensorRT or TensorRT-RTX. `wrapper` adds the preprocessing and the threshold to
the graph, `builder` builds it, `cache` keeps the result, and `engine` runs it.
"""
