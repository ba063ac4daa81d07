"""The contract that every network keeps, and the rewrites of its graph."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import edgecrack
from edgecrack_calibration.placement import Dataflow
from edgecrack_calibration.qdq import quantize, remove_qdq
from edgecrack_calibration.search import measure_ranges
from edgecrack_export.from_torch import to_onnx
from edgecrack_export.lint import count_fusion, lint
from edgecrack_runtime.engines.onnxruntime import OnnxRuntimeEngine, open_session
from edgecrack_runtime.graphs.fp16 import to_fp16
from edgecrack_runtime.store import open_model
from tests.export.networks import CASES, TRACED, marked, stepped, traced


@pytest.mark.parametrize("name", CASES)
def test_a_network_takes_a_step_and_is_the_same_once_saved_and_loaded(name):
    model = stepped(name)
    assert model.without_gradient == []
    assert open_model(model.folder).card.preprocessing == model.card.preprocessing
    network, scale = model.load(), model.card.preprocessing.output_stride
    for image, expected in model.samples:
        assert expected.shape == (len(image), 1, image.shape[2] // scale, image.shape[3] // scale)
        with torch.inference_mode():
            logits = network(torch.from_numpy(image)).numpy()
        assert np.abs(logits - expected).max() < 1e-5 * np.abs(expected).max()
    with torch.no_grad():
        network.classifier.weight.zero_()
        assert (network(torch.from_numpy(image)) == network.classifier.bias).all()


@pytest.mark.parametrize("name", marked(TRACED))
def test_the_graph_passes_the_lint_and_agrees_with_pytorch_at_any_batch_and_size(name):
    graph = traced(name)
    assert [(each.domain, each.version) for each in graph.opset_import] == [("", 18)]
    for model, tolerance in ((graph, 1e-4), (to_fp16(graph), 1e-2)):
        onnx.checker.check_model(model, full_check=True)
        assert lint(model) == []
        content = model.SerializeToString()
        for module in (edgecrack, torch):
            assert str(Path(module.__file__).parent).encode() not in content
        session = open_session(content)
        for image, expected in stepped(name).samples:
            (logits,) = session.run(["logits"], {"image": image})
            assert logits.dtype == np.float32
            assert np.abs(logits - expected).max() < tolerance * np.abs(expected).max()


@pytest.mark.parametrize("name", marked(["segformer-b1", "unet", "unet++"]))
def test_int8_of_a_baseline_covers_its_decoder_and_is_as_exact_in_openvino(name):
    openvino = pytest.importorskip("edgecrack_runtime.engines.openvino")
    fp32, model = traced(name), stepped(name)
    batch, exact = model.samples[1]
    frame = batch[0].transpose(1, 2, 0).astype(np.uint8)
    flow = Dataflow(fp32)
    layers = flow.layers()
    ranges = measure_ranges(fp32, flow.measured_tensors(), [frame], model.card.preprocessing)
    int8 = quantize(fp32, ranges, layers)
    decoder = {n.name for n in fp32.graph.node if n.op_type == "Conv" and "decoder." in n.name}
    assert decoder and decoder <= layers.keys()
    assert lint(int8) == []
    if name == "unet":  # In the others, many convolutions end in a norm that cannot be folded.
        fusion = count_fusion(int8)
        assert fusion.int8_to_int8 >= 0.8 * fusion.int8_convolutions
    assert remove_qdq(int8).graph == fp32.graph

    def error(engine):
        with engine:
            logits = engine.logits(np.ascontiguousarray(batch[0].transpose(1, 2, 0)))
        return (logits - exact[0, 0]).std() / exact[0].std()

    expected = error(OnnxRuntimeEngine(int8.SerializeToString(), model.card, False))
    found = error(openvino.OpenVinoEngine(int8.SerializeToString(), model.card, "int8", False))
    assert found < 1.15 * expected < 0.25


@pytest.mark.parametrize(
    ("name", "summing"),
    [
        ("rift-t", ["InstanceNormalization"]),
        pytest.param("every-branch", ["ReduceMean", "Softmax"], marks=pytest.mark.slow),
        pytest.param("segformer-b1", ["LayerNormalization", "Softmax"], marks=pytest.mark.slow),
    ],
)
def test_fp16_computes_convolutions_in_half_and_sums_in_full_precision(name, summing):
    graph = onnx.shape_inference.infer_shapes(to_fp16(traced(name))).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}

    def inputs_of(op):
        nodes = [node for node in graph.node if node.op_type == op and "vote" not in node.name]
        return [types[node.input[0]] for node in nodes]

    for op in summing:
        assert set(inputs_of(op)) == {TensorProto.FLOAT}
    assert set(inputs_of("Conv")[:-1]) == {TensorProto.FLOAT16}


class Attention(torch.nn.Module):
    def forward(self, image):
        return (image @ image.transpose(2, 3) * 0.1).softmax(-1) @ image + 1


def test_attention_scores_beyond_the_range_of_fp16_give_no_nan():
    """In the reference evaluator: ONNX Runtime would compute in FP32, and hide the overflow."""
    image = 255 * torch.rand(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    assert (image @ image.transpose(2, 3)).max() > np.finfo(np.float16).max
    evaluator = ReferenceEvaluator(to_fp16(to_onnx(Attention(), 32)))
    (logits,) = evaluator.run(None, {"image": image.numpy()})
    assert np.median(np.abs(logits - Attention()(image).numpy())) < 0.1
    assert np.isfinite(logits).all()


class OneSize(torch.nn.Module):
    def forward(self, image):
        return image + torch.ones(96, 128)


class Branching(torch.nn.Module):
    def forward(self, image):
        return image if image.sum() > 0 else -image


@pytest.mark.parametrize("network", [OneSize, Branching])
def test_a_network_that_cannot_be_exported_gives_one_line(network):
    with pytest.raises(edgecrack.EdgecrackError, match=r"^PyTorch cannot export.*--engine torch"):
        to_onnx(network(), 32)
