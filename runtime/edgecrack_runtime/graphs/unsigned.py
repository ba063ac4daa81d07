"""Turns the int8 activations of an INT8 file into uint8, which is what CPUs compute in.

The file is symmetric, as TensorRT requires. ONNX Runtime then fuses neither a convolution that ends
in a Relu nor, on x86-64, one whose input has a second reader. With uint8 it fuses both, and the
output of a Relu gets the 128 levels that int8 spends on negative values.

Only constants change, and none in length. They are found by name in the file's bytes, because a
base install has no onnx package. A file without these names is returned as it is.
"""

import re
import struct

ZERO_POINT = "zero_point"
RELU_ZERO_POINT = "relu_zero_point"
"""All activations share these two. The second is for those that are never negative."""
RELU_SCALE = ".relu_scale"
"""Ends the name of each scale that goes with RELU_ZERO_POINT."""

_UINT8, _INT8 = 2, 3  # As in onnx.TensorProto.
# The end of a TensorProto's name, and the four bytes of its raw_data.
_RELU_SCALES = re.compile(re.escape(RELU_SCALE.encode()) + b"\x4a\x04(.{4})", re.DOTALL)


def to_unsigned(onnx: bytes) -> bytes:
    signed, relu = (_scalar(name, _INT8, 0) for name in (ZERO_POINT, RELU_ZERO_POINT))
    onnx = onnx.replace(signed, _scalar(ZERO_POINT, _UINT8, 128))
    if relu not in onnx:
        return onnx
    return _RELU_SCALES.sub(_halve, onnx.replace(relu, _scalar(RELU_ZERO_POINT, _UINT8, 0)))


def _scalar(name: str, data_type: int, value: int) -> bytes:
    """A serialised TensorProto, with the fields data_type, name and raw_data."""
    return b"\x10%c\x42%c%s\x4a\x01%c" % (data_type, len(name), name.encode(), value)


def _halve(scale: re.Match[bytes]) -> bytes:
    return scale[0][:-4] + struct.pack("<f", struct.unpack("<f", scale[1])[0] / 2)
