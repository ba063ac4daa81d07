"""`bench` with one exported file, and without torch."""

import json
import shutil

import pytest
from onnx import TensorProto, helper, load_from_string

from edgecrack.deploy.counting import count_macs, count_parameters
from edgecrack.io.folders import BUNDLED
from tests.doubles.network import dark_boxes


def test_a_convolution_is_counted_and_an_unknown_shape_is_not_guessed():
    model = load_from_string(dark_boxes())
    assert (count_parameters(model), count_macs(model, 64)) == (3 + 1, 16 * 16 * 3)
    model.graph.input.append(helper.make_tensor_value_info("given", TensorProto.INT64, [4]))
    model.graph.node[0].CopyFrom(helper.make_node("Reshape", ["image", "given"], ["box"]))
    assert count_macs(model, 64) is None


@pytest.mark.slow
@pytest.mark.parametrize("absent", [("torch", "openvino"), ("torch", "openvino", "onnx")])
def test_it_profiles_the_file_and_counts_if_it_has_onnx(cli, absent):
    file = shutil.copy(BUNDLED / "model.int8.onnx", ".")
    done = cli.without(absent, "bench", "--model", file, "--size", 512, "--json")
    found = json.loads(done.stdout)
    (row,) = found["measurements"]
    assert (row["engine"], row["problem"]) == ("onnxruntime", None) and row["fps"] > 0
    counts = found["parameters"], found["multiply_adds"]
    assert counts == ((None, None) if "onnx" in absent else pytest.approx((197_337, 313e6), 0.01))
