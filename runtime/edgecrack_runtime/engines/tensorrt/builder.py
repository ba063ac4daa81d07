"""Builds a serialised engine from an ONNX file, in TensorRT 10.3 to 11 and in TensorRT-RTX."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines import BuildError
from edgecrack_runtime.engines.tensorrt.library import (
    WEAK_TYPING_VARIABLE,
    has_weak_typing,
    is_follow_up_error,
    is_rtx,
    library_name,
    make_logger,
    tensorrt_error,
)
from edgecrack_runtime.engines.tensorrt.wrapper import PREFIX
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import read_with_checksum, write_with_checksum
from edgecrack_runtime.preprocess import Preprocessing
from edgecrack_runtime.progress import progress_bar
from edgecrack_runtime.threads import defer_interrupts

PRECISIONS = ("fp32", "fp16", "int8")
# TensorRT-RTX 1.7 fails with std::bad_alloc on a dynamic RIFT-T that is tuned for 896 or more.
_MAX_OPT_SIDE = 672


@dataclass(frozen=True)
class BuildOptions:
    precision: str
    weakly_typed: bool = False
    """TensorRT 10 only. The file has FP32 tensors and scales, and the builder may choose FP16."""
    workspace_mb: int = 1024
    """Left alone, TensorRT may take all of the GPU's memory, which on a Jetson is the system's."""
    smallest_side: int = 32
    largest_side: int = 1024
    """The range of a dynamic height and width."""

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise EdgecrackError(
                f"TensorRT engines are not built in {self.precision}. "
                f"Choose from {', '.join(PRECISIONS)}."
            )

    def sized_for(self, preprocessing: Preprocessing, frame_size: Size | None) -> "BuildOptions":
        """Sets the range of sides from the card, and enlarges the workspace for huge frames."""
        frame_px = frame_size.width * frame_size.height if frame_size else 0
        # RTX keeps the activations there: the frame as FP32, and under 256 bytes a network pixel.
        needed_mb = (12 * frame_px + 256 * preprocessing.size**2) >> 20
        return replace(
            self,
            workspace_mb=max(self.workspace_mb, needed_mb),
            smallest_side=preprocessing.stride,
            largest_side=preprocessing.size,
        )


def build_engine(
    trt: ModuleType, onnx_bytes: bytes, options: BuildOptions, timing_cache: Path | None
) -> bytes:
    """Builds for a batch of 1, from an exported file or from a graph that `wrap` made."""
    if options.weakly_typed and not has_weak_typing(trt):
        raise EdgecrackError(
            f"A weakly typed build needs TensorRT 10, and this is {library_name(trt)}."
        )
    logger = make_logger(trt)
    logger.clear()
    try:
        builder = trt.Builder(logger)
    except TypeError as error:  # The bindings raise this for a null pointer.
        raise tensorrt_error(trt, "cannot start") from error
    strongly_typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = builder.create_network(0 if options.weakly_typed else strongly_typed)
    # The parser owns the weights, so it must live until the build ends.
    parser = trt.OnnxParser(network, logger)
    if options.precision == "int8":
        onnx_bytes = _int8_graph(onnx_bytes, options.weakly_typed)
    _parse(trt, parser, network, onnx_bytes)

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, options.workspace_mb << 20)
    _add_profile(builder, network, config, options)
    if options.precision == "fp32":
        config.clear_flag(trt.BuilderFlag.TF32)
    elif options.weakly_typed:
        _allow_lower_precision(trt, network, config, options.precision)
    if is_rtx(trt):
        # Without it the engine may allocate while it runs, which a CUDA graph cannot capture.
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)
        timing_cache = None  # RTX times nothing: it compiles its kernels when an engine is loaded.
    timings = _attach_timing_cache(trt, config, timing_cache) if timing_cache else None

    with _progress_monitor(trt, f"Building the {options.precision.upper()} engine") as monitor:
        config.progress_monitor = monitor
        plan = _build(trt, builder, network, config)
    if plan is None:
        raise _build_error(trt, options, logger.first_error())
    if timing_cache and timings is not None:
        write_with_checksum(
            timing_cache, {"library": library_name(trt)}, bytes(timings.serialize())
        )
    return bytes(plan)


def _int8_graph(onnx_bytes: bytes, weakly_typed: bool) -> bytes:
    """A strongly typed build keeps the file's types, and so would run its float layers in FP32."""
    import onnx

    from edgecrack_runtime.graphs.fp16 import to_fp16
    from edgecrack_runtime.graphs.int8 import remove_cpu_nodes

    model = remove_cpu_nodes(onnx.load_from_string(onnx_bytes))
    if not weakly_typed:
        wrapper = [node.output[0] for node in model.graph.node if node.name.startswith(PREFIX)]
        model = to_fp16(model, keep=wrapper)
    content: bytes = model.SerializeToString()
    return content


def _build(trt: ModuleType, builder: Any, network: Any, config: Any) -> Any:
    if is_rtx(trt):
        # RTX's default, a portable engine, needs no GPU to be built but does not run on Turing.
        config.num_compute_capabilities = 1
        if config.set_compute_capability(trt.ComputeCapability.CURRENT, 0):
            plan = builder.build_serialized_network(network, config)
            if plan is not None:
                return plan
        config.num_compute_capabilities = 0
    make_logger(trt).clear()
    return builder.build_serialized_network(network, config)


def _build_error(trt: ModuleType, options: BuildOptions, reason: str | None) -> EdgecrackError:
    failure = tensorrt_error(trt, f"cannot build the {options.precision} engine", reason)
    # Memory that another program holds now may be free at the next start.
    if not reason or "memory" in reason.lower():
        return failure
    if has_weak_typing(trt) and not options.weakly_typed:
        return BuildError(f"{failure} Try the weakly typed build: set {WEAK_TYPING_VARIABLE}=1.")
    return BuildError(str(failure))


def _parse(trt: ModuleType, parser: Any, network: Any, onnx_bytes: bytes) -> None:
    if not parser.parse(onnx_bytes):
        if not parser.num_errors:
            raise tensorrt_error(trt, "cannot read the model")
        # The log opens with a dump of the node, and gives the reason last.
        problem = parser.get_error(0)
        place = f" at the node {problem.node_name()!r}" if problem.node_name() else ""
        lines = [line for line in problem.desc().splitlines() if not is_follow_up_error(line)]
        raise tensorrt_error(trt, f"cannot read the model{place}", " ".join(lines))
    # Empty bytes and web pages parse without complaint.
    if network.num_inputs != 1 or not network.num_outputs:
        raise tensorrt_error(
            trt, "cannot read the model", "it is not an ONNX network with one input."
        )


def _add_profile(builder: Any, network: Any, config: Any, options: BuildOptions) -> None:
    tensor = network.get_input(0)
    shape = tuple(tensor.shape)
    if -1 not in shape:
        return
    tuned_side = max(options.smallest_side, min(options.largest_side, _MAX_OPT_SIDE))
    smallest, tuned, largest = (
        (1, *(side if length == -1 else length for length in shape[1:]))
        for side in (options.smallest_side, tuned_side, options.largest_side)
    )
    profile = builder.create_optimization_profile()
    profile.set_shape(tensor.name, smallest, tuned, largest)
    config.add_optimization_profile(profile)


def _allow_lower_precision(trt: ModuleType, network: Any, config: Any, precision: str) -> None:
    """Allows FP16 except in the wrapper, and in sums over many values, which would overflow."""
    assert has_weak_typing(trt)
    config.set_flag(trt.BuilderFlag.FP16)
    if precision == "int8":
        config.set_flag(trt.BuilderFlag.INT8)
    config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
    for index in range(network.num_layers):
        layer = network.get_layer(index)
        sums = layer.type in (trt.LayerType.NORMALIZATION, trt.LayerType.REDUCE)
        if not sums and not layer.name.startswith(PREFIX):
            continue
        # A float precision is an error on a layer of integers, booleans or shapes.
        takes_floats = not layer.num_inputs or layer.get_input(0).dtype == trt.float32
        if takes_floats and layer.get_output(0).dtype == trt.float32:
            layer.precision = trt.float32
            layer.set_output_type(0, trt.float32)


def _attach_timing_cache(trt: ModuleType, config: Any, path: Path) -> Any:
    label, stored = read_with_checksum(path) or ({}, b"")
    for content in (stored, b"") if label == {"library": library_name(trt)} else (b"",):
        timings = config.create_timing_cache(content)
        # TensorRT itself refuses timings from another kind of GPU.
        if timings is not None and config.set_timing_cache(timings, ignore_mismatch=False):
            return timings
    return None


@contextmanager
def _progress_monitor(trt: ModuleType, description: str) -> Iterator[Any]:
    """An IProgressMonitor that draws a progress bar, and stops the build on Ctrl-C.

    It counts steps without a total, because phases nest and their number is not known.
    """
    in_other_thread = threading.current_thread() is not threading.main_thread()
    # During a build Python runs only inside TensorRT's callbacks, which swallow exceptions.
    with defer_interrupts() as interrupts, progress_bar(description, None) as advance:

        class Monitor(trt.IProgressMonitor):  # type: ignore[misc,name-defined]
            def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
                pass

            def phase_finish(self, phase: str) -> None:
                pass

            def step_complete(self, phase: str, step: int) -> bool:
                advance()
                if in_other_thread and _main_thread_is_interrupted():
                    interrupts.append(KeyboardInterrupt())
                return not interrupts

        yield Monitor()


def _main_thread_is_interrupted() -> bool:
    """Ctrl-C reaches only the main thread, which then waits for the thread that is building."""
    handled: object = sys._current_exceptions().get(threading.main_thread().ident or 0)
    # Before Python 3.12 it is a type, a value and a traceback.
    return isinstance(handled[1] if isinstance(handled, tuple) else handled, KeyboardInterrupt)
