"""All work on ONNX graphs.

`from_torch` traces a network into an FP32 graph. `graphs` derives the other precisions, with
`edgecrack_runtime.graphs` and `edgecrack_calibration`, checks them with `lint`, and writes the
files. `gate` measures their parity. `edgecrack/deploy/export.py` calls these in order.
"""
