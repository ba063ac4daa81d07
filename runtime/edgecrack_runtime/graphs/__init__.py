"""Rewrites of an exported graph, which let one INT8 file be fast in every engine.

`unsigned` adapts the file to a CPU, and needs no onnx package. `int8` adapts it to TensorRT, whose
remaining layers `fp16` then puts in half precision. `export` writes the FP16 file with `fp16` too.
"""
