import io
import signal
import threading
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import ModuleType, SimpleNamespace

import onnx
import pytest
import tensorrt_rtx
from onnx import TensorProto, helper
from rich.console import Console

from edgecrack.io.folders import find_model
from edgecrack.models import ARCHITECTURES
from edgecrack_calibration.placement import Dataflow
from edgecrack_calibration.qdq import quantize
from edgecrack_export.lint import Int8Fusion, count_fusion, lint
from edgecrack_runtime import progress
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines.tensorrt import builder
from edgecrack_runtime.engines.tensorrt.builder import BuildOptions, build_engine
from edgecrack_runtime.engines.tensorrt.wrapper import PREFIX, wrap
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.graphs.fp16 import to_fp16
from edgecrack_runtime.preprocess import Preprocessing
from tests.export.networks import stepped, traced

BUNDLED = find_model("bundled")
PRECISIONS = ("fp32", "fp16", "int8")
FULL_HD = Size(1920, 1080)


def file_of(name, precision):
    """The card and the file. Tracing is slow, so the bundled files stand in where they can."""
    if name == BUNDLED.card.architecture.name:
        return BUNDLED.card, BUNDLED.read_onnx(precision)
    graph = traced(name)
    if precision == "fp16":
        graph = to_fp16(graph)
    elif precision == "int8":
        flow = Dataflow(graph)
        graph = quantize(graph, dict.fromkeys(flow.measured_tensors(), 4.0), flow.layers())
    return stepped(name).card, graph.SerializeToString()


def builds():
    """Bare and wrapped for a frame size; for frames of any size too, in FP32 at least."""
    for name in [*ARCHITECTURES, "every-branch"]:
        marks = [] if name == BUNDLED.card.architecture.name else pytest.mark.slow
        pairs = list(product(PRECISIONS, ("bare", "static")))
        pairs += product(PRECISIONS if name.startswith("rift") else ["fp32"], ["dynamic"])
        for precision, form in pairs:
            yield pytest.param(name, precision, form, marks=marks)


def tiny(op="Relu", shape=(1, 3, 8, 8), **attributes):
    graph = helper.make_graph(
        [helper.make_node(op, ["image"], ["logits"], "only", **attributes)],
        "tiny",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()


def build(content, precision="fp32", trt=tensorrt_rtx, timing_cache=None, **options):
    return build_engine(trt, content, BuildOptions(precision, **options), timing_cache)


def copy_of_rtx(name="tensorrt_rtx", **changes):
    trt = ModuleType(name)
    vars(trt).update({**vars(tensorrt_rtx), "__name__": name, **changes})
    return trt


def spied_rtx(before_building):
    class Builder:
        def __init__(self, logger):
            self._real = tensorrt_rtx.Builder(logger)

        def __getattr__(self, name):
            return getattr(self._real, name)

        def build_serialized_network(self, network, config):
            before_building(config)
            return self._real.build_serialized_network(network, config)

    return copy_of_rtx(Builder=Builder)


@pytest.mark.parametrize(("name", "precision", "form"), list(builds()))
def test_the_real_builder_builds_every_architecture(name, precision, form):
    card, file = file_of(name, precision)
    size = FULL_HD if form == "static" else None
    content = file if form == "bare" else wrap(file, card, size)
    assert lint(onnx.load_from_string(content)) == []
    options = BuildOptions(precision).sized_for(card.preprocessing, size)
    assert len(build_engine(tensorrt_rtx, content, options, None)) > len(file) / 4


@pytest.mark.parametrize(
    ("side", "frame_size"),
    [
        (512, Size(3840, 2160)),
        (512, Size(7680, 4320)),
        (32, Size(7680, 4320)),
        (672, Size(12000, 9000)),
        (1024, None),
        (4096, None),
    ],
    ids=str,
)
def test_tall_boxes_huge_frames_and_large_sizes_are_built(side, frame_size):
    card = replace(BUNDLED.card, preprocessing=BUNDLED.card.preprocessing.with_size(side))
    content = wrap(BUNDLED.read_onnx("fp32"), card, frame_size)
    options = BuildOptions("fp32").sized_for(card.preprocessing, frame_size)
    assert len(build_engine(tensorrt_rtx, content, options, None)) > len(content)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_only_fp32_gives_up_tf32_and_every_rtx_engine_can_be_captured(precision):
    flags, seen = tensorrt_rtx.BuilderFlag, set()

    def note(config):
        seen.add((config.get_flag(flags.TF32), config.get_flag(flags.REQUIRE_USER_ALLOCATION)))

    build(tiny(), precision, spied_rtx(note))
    assert seen == {(precision != "fp32", True)}


def test_rtx_builds_for_the_gpu_at_hand_before_it_builds_a_portable_engine():
    targets = []

    def note(config):
        count = config.num_compute_capabilities
        targets.append([config.get_compute_capability(index) for index in range(count)])

    assert build(tiny(), trt=spied_rtx(note))
    assert targets[0] == [tensorrt_rtx.ComputeCapability.CURRENT]
    assert targets[1:] in ([], [[]])


def test_the_workspace_is_capped_and_a_failed_build_gives_its_cause():
    with pytest.raises(EdgecrackError, match=r"cannot build the fp32 engine: .*workspace") as error:
        build(wrap(BUNDLED.read_onnx("fp32"), BUNDLED.card, FULL_HD), workspace_mb=1)
    assert "cudaError" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an ONNX network"),
        (b"<html></html>", "not an ONNX network"),
        (tiny()[:40], "Failed to parse"),
        (tiny("Unheard"), "at the node 'only'.*Plugin not found"),
        (tiny("AveragePool", (1, 3, 400, 400), kernel_shape=[400, 400]), "'only'.*windowSize"),
    ],
    ids=["empty", "web page", "cut short", "unknown operator", "illegal layer"],
)
def test_a_file_that_cannot_be_read_gives_one_line_with_the_cause(content, cause):
    with pytest.raises(EdgecrackError, match=f"cannot read the model.*{cause}") as error:
        build(content)
    assert "cudaError" not in str(error.value)
    assert "\n" not in str(error.value)


def test_a_builder_that_cannot_start_gives_the_logged_cause():
    def null_pointer(logger):
        logger.log(tensorrt_rtx.ILogger.ERROR, "CUDA initialization failure")
        raise TypeError("pybind11::init(): factory function returned nullptr")

    with pytest.raises(EdgecrackError, match="cannot start: CUDA initialization failure"):
        build(tiny(), trt=copy_of_rtx(Builder=null_pointer))


def test_a_precision_without_a_file_is_refused():
    with pytest.raises(EdgecrackError, match="not built in bf16"):
        BuildOptions("bf16")


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_shown_on_a_terminal_only(monkeypatch, terminal):
    monkeypatch.setenv("TERM", "xterm")
    screen = io.StringIO()
    monkeypatch.setattr(progress, "console", Console(file=screen, force_terminal=terminal))
    with progress.progress_bar("Finding cracks", 1):  # A frame of a new size builds mid-stream.
        build(tiny(), trt=spied_rtx(lambda config: terminal and threading.Event().wait(0.4)))
    assert ("Building the FP32 engine" in screen.getvalue()) == terminal


def test_ctrl_c_inside_a_callback_of_tensorrt_stops_the_build(monkeypatch):
    steps = []

    def advance(*arguments):
        steps.append(arguments)
        if len(steps) == 1:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(progress.Progress, "advance", advance)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            build(BUNDLED.read_onnx("fp32"))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(steps) <= 2


@pytest.mark.parametrize(("waiting_in", "stops"), [(KeyboardInterrupt, True), (ValueError, False)])
def test_ctrl_c_stops_a_build_in_another_thread(waiting_in, stops):
    outcomes = []

    def work():
        try:
            outcomes.append(build(tiny()))
        except KeyboardInterrupt as interrupt:
            outcomes.append(interrupt)

    try:
        raise waiting_in
    except waiting_in:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert [type(each) for each in outcomes] == [KeyboardInterrupt if stops else bytes]


class Layer:
    """A parsed layer, with the two settings that only TensorRT 10 has."""

    def __init__(self, real):
        self._real, self.precision, self.output_type = real, None, None

    def __getattr__(self, name):
        return getattr(self._real, name)

    def set_output_type(self, index, dtype):
        self.output_type = dtype


class Desktop:
    """TensorRT's builder and its settings on a GPU, around RTX's real parser. It builds nothing."""

    def __init__(self, version="10.3.0", gpu=b"Orin"):
        self.flags, self.gpu, self.timings_given = {"TF32"}, gpu, []
        names = ("TF32", "FP16", "INT8", "PREFER_PRECISION_CONSTRAINTS")
        self.set_flag, self.clear_flag = self.flags.add, self.flags.discard
        self.trt = copy_of_rtx(
            "tensorrt",
            __version__=version,
            Builder=self._start,
            BuilderFlag=SimpleNamespace(**{name: name for name in names}),
            NetworkDefinitionCreationFlag=SimpleNamespace(STRONGLY_TYPED=int(version < "11")),
            OnnxParser=lambda _, logger: tensorrt_rtx.OnnxParser(self._network, logger),
        )

    def _start(self, logger):
        self._builder = tensorrt_rtx.Builder(logger)
        self._network, self.layers = self._builder.create_network(1), {}
        self.create_optimization_profile = self._builder.create_optimization_profile
        return self

    def __getattr__(self, name):
        return getattr(self._network, name)

    def create_network(self, flags):
        self.network_flags = flags
        return self

    def get_layer(self, index):
        real = self._network.get_layer(index)
        return self.layers.setdefault(real.name, Layer(real))

    def create_builder_config(self):
        return self

    def set_memory_pool_limit(self, pool, limit):
        self.workspace = limit

    def add_optimization_profile(self, profile):
        self.shapes = [tuple(each) for each in profile.get_shape(self._network.get_input(0).name)]

    def create_timing_cache(self, content):
        self.timings_given.append(content)
        return SimpleNamespace(content=content, serialize=lambda: self.gpu)

    def set_timing_cache(self, timings, ignore_mismatch):
        return ignore_mismatch or timings.content in (b"", self.gpu)

    def build_serialized_network(self, network, config):
        return b"plan"


@pytest.mark.parametrize(("version", "bit"), [("10.3.0", 2), ("11.4.0", 1)])
def test_a_strongly_typed_build_sets_no_precision(version, bit):
    desktop = Desktop(version)
    assert build(BUNDLED.read_onnx("int8"), "int8", desktop.trt) == b"plan"
    assert (desktop.network_flags, desktop.flags, desktop.layers) == (bit, {"TF32"}, {})
    assert desktop.workspace == 2**30


def test_the_profile_spans_every_input_of_the_card_in_both_layouts():
    desktop, content = Desktop(), BUNDLED.read_onnx("fp32")
    options = BuildOptions("fp32").sized_for(Preprocessing(256, stride=16), None)
    build_engine(desktop.trt, content, options, None)
    assert desktop.shapes == [(1, 3, 16, 16), (1, 3, 256, 256), (1, 3, 256, 256)]
    build_engine(desktop.trt, wrap(content, BUNDLED.card, None), options, None)
    assert desktop.shapes == [(1, 16, 16, 3), (1, 256, 256, 3), (1, 256, 256, 3)]


@pytest.mark.parametrize(
    ("precision", "file", "flags"), [("fp16", "fp32", {"FP16"}), ("int8", "int8", {"FP16", "INT8"})]
)
@pytest.mark.slow
def test_a_weakly_typed_build_keeps_the_wrapper_and_the_norms_in_fp32(precision, file, flags):
    card, unwrapped = file_of("rift-t", file)
    desktop, content = Desktop(), wrap(unwrapped, card, Size(7680, 4320))
    build(content, precision, desktop.trt, weakly_typed=True)
    assert desktop.network_flags == 0
    assert desktop.flags == {"TF32", "PREFER_PRECISION_CONSTRAINTS", *flags}

    kept = {name for name, layer in desktop.layers.items() if layer.precision is not None}
    settings = {(desktop.layers[name].precision, desktop.layers[name].output_type) for name in kept}
    assert settings == {(tensorrt_rtx.float32, tensorrt_rtx.float32)}
    wrapped, bare = (onnx.load_from_string(each).graph for each in (content, unwrapped))
    own = {node.name for node in bare.node}
    exact_in_fp16 = ("Cast", "Greater", "Less", "Where")
    added = {n.name for n in wrapped.node if n.name not in own and n.op_type not in exact_in_fp16}
    norms = {node.name for node in bare.node if node.op_type == "InstanceNormalization"}
    numbers = {each.name for each in wrapped.initializer[len(bare.initializer) :] if each.dims[1:]}
    assert norms and kept == added | norms | numbers


def parsed_for_int8(monkeypatch, content, **options):
    """The graph that reaches TensorRT's parser, and the type of each node's first input."""
    parse, seen = builder._parse, []
    monkeypatch.setattr(builder, "_parse", lambda *each: (seen.append(each[-1]), parse(*each)))
    build(content, "int8", Desktop().trt, **options)
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(seen[0]), strict_mode=True)
    types = {each.name: each.type.tensor_type.elem_type for each in model.graph.value_info}
    return model, {node.name: types.get(node.input[0]) for node in model.graph.node}


@pytest.mark.parametrize("weakly_typed", [False, True])
def test_int8_is_built_with_fused_residuals_and_its_float_layers_in_fp16(monkeypatch, weakly_typed):
    content = wrap(BUNDLED.read_onnx("int8"), BUNDLED.card, FULL_HD)
    model, types = parsed_for_int8(monkeypatch, content, weakly_typed=weakly_typed)

    # A weakly typed build chooses FP16 by itself.
    assert types["encoder.stem.0"] == (TensorProto.FLOAT if weakly_typed else TensorProto.FLOAT16)
    assert TensorProto.FLOAT16 not in {
        types[n.name] for n in model.graph.node if n.name.startswith(PREFIX)
    }
    assert lint(model) == []
    assert count_fusion(model) == Int8Fusion(31, 30, 29, 1)
    makers = {node.output[0]: node.op_type for node in model.graph.node}
    sums = [n for n in model.graph.node if n.op_type == "Add" and not n.name.startswith(PREFIX)]
    assert {tuple(sorted(map(makers.get, node.input))) for node in sums} == {
        ("Conv", "DequantizeLinear")
    }


def test_an_int8_file_of_the_first_release_is_built_with_its_norms_in_fp32(monkeypatch):
    old = find_model(Path(__file__).parents[3] / "fixtures" / "format-1" / "model")
    model, types = parsed_for_int8(monkeypatch, wrap(old.read_onnx("int8"), old.card, None))

    def types_of(op):
        return {types[node.name] for node in model.graph.node if node.op_type == op}

    assert types_of("InstanceNormalization") == {TensorProto.FLOAT}
    assert types_of("Sigmoid") == {TensorProto.FLOAT16}
    assert lint(model) == []


@pytest.mark.parametrize("trt", [tensorrt_rtx, Desktop("11.4.0").trt], ids=["RTX", "11"])
def test_a_weakly_typed_build_is_refused_where_there_is_none(trt):
    with pytest.raises(EdgecrackError, match="needs TensorRT 10, and this is TensorRT"):
        build(tiny(), "fp16", trt, weakly_typed=True)


def test_timings_are_kept_and_damaged_or_foreign_ones_are_dropped(tmp_path):
    path = tmp_path / "new" / "timings"

    def timings_given(**machine):
        desktop = Desktop(**machine)
        build(tiny(), trt=desktop.trt, timing_cache=path)
        return desktop.timings_given

    assert timings_given() == [b""]
    assert timings_given() == [b"Orin"]
    path.write_bytes(path.read_bytes()[:-1])
    assert timings_given() == [b""]
    assert timings_given(gpu=b"Thor") == [b"Orin", b""]
    assert timings_given(gpu=b"Thor") == [b"Thor"]
    assert timings_given(gpu=b"Thor", version="10.13.3") == [b""]
