"""NVIDIA's builder and the graph for YUV frames."""

import onnx
import pytest
import tensorrt_rtx

from edgecrack_export.lint import lint
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines.tensorrt.builder import BuildOptions, build_engine
from edgecrack_runtime.engines.tensorrt.wrapper import PREFIX, wrap
from tests.doubles.network import CARD, dark_boxes
from tests.runtime.engines.tensorrt.test_builder import BUNDLED, FULL_HD, Desktop, build


@pytest.mark.parametrize(
    ("precision", "size", "bits"),
    [
        ("fp16", FULL_HD, 8),
        pytest.param("int8", FULL_HD, 8, marks=pytest.mark.slow),
        pytest.param("fp32", Size(3840, 2160), 10, marks=pytest.mark.slow),
        pytest.param("int8", Size(1531, 2047), 10, marks=pytest.mark.slow),
        pytest.param("fp16", Size(7680, 4320), 8, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_real_builder_builds_it(precision, size, bits):
    content = wrap(BUNDLED.read_onnx(precision), BUNDLED.card, size, yuv_bits=bits)
    assert lint(onnx.load_from_string(content)) == []
    options = BuildOptions(precision).sized_for(BUNDLED.card.preprocessing, size)
    assert len(build_engine(tensorrt_rtx, content, options, None)) > len(content) / 4


def test_a_weakly_typed_build_converts_in_fp32():
    """In FP16, a box's sum and the matrix would be off by whole levels."""
    desktop = Desktop()
    build(wrap(dark_boxes(), CARD, FULL_HD, yuv_bits=10), "fp16", desktop.trt, weakly_typed=True)
    layers = list(desktop.layers.values())
    last = next(i for i, layer in enumerate(layers) if layer.get_output(0).name == "image")
    floats = [each for each in layers[: last + 1] if each.get_output(0).dtype.name == "FLOAT"]
    free = {layer.name.removeprefix(PREFIX) for layer in floats if layer.precision is None}
    # These two only pass on samples, which FP16 holds exactly.
    assert len(floats) > 20 and {name.partition("_")[0] for name in free} == {"Cast", "Where"}
