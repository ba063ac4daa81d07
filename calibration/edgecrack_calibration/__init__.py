"""INT8 calibration.

`frames` picks the frames to calibrate and to check on. `search` measures each activation's range on
them, and finds the layers that must stay in floating point. `placement` decides which tensors
are quantized for a choice of layers, and `qdq` puts their Q/DQ pairs in the graph.
"""
