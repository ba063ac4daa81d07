import logging
from dataclasses import replace

import onnx
import pytest
import tensorrt_rtx

from edgecrack.io.folders import find_model
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines.tensorrt import cache
from edgecrack_runtime.engines.tensorrt.builder import BuildOptions, build_engine
from edgecrack_runtime.engines.tensorrt.library import make_logger
from edgecrack_runtime.errors import EdgecrackError

BUNDLED = find_model("bundled")
USUAL = {
    "trt": tensorrt_rtx,
    "onnx_bytes": BUNDLED.read_onnx("fp32"),
    "card": BUNDLED.card,
    "frame_size": Size(1280, 720),
    "options": BuildOptions("fp32"),
    "gpu": "Orin, compute capability 8.7",
    "load": bytes,
}


def card_at(size):
    return replace(BUNDLED.card, preprocessing=BUNDLED.card.preprocessing.with_size(size))


@pytest.fixture
def obtain(tmp_path, monkeypatch, caplog):
    """Gives the engine and the lines logged. Builds are numbered instead of made."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    numbers = iter(range(1, 100))
    monkeypatch.setattr(cache, "build_engine", lambda *_: b"plan\n%d" % next(numbers))
    caplog.set_level(logging.INFO, "edgecrack_runtime")
    monkeypatch.setattr(logging.getLogger("edgecrack_runtime"), "propagate", True)

    def call(**changes):
        caplog.clear()
        return cache.load_or_build_engine(**{**USUAL, **changes}), list(caplog.messages)

    return call


def test_a_real_engine_is_built_on_first_use_and_then_read_back(obtain, monkeypatch):
    monkeypatch.setattr(cache, "build_engine", build_engine)
    plan, (line,) = obtain()
    assert "1280×720 frames, because this is its first use. This may take minutes." in line
    assert len(plan) > len(USUAL["onnx_bytes"])
    assert obtain() == (plan, [])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"onnx_bytes": BUNDLED.read_onnx("fp16")}),
        ({}, {"card": replace(BUNDLED.card, threshold=BUNDLED.card.threshold / 2)}),
        ({}, {"card": card_at(64)}),
        ({"frame_size": None}, {"frame_size": None, "card": card_at(64)}),
        ({}, {"frame_size": Size(1281, 720)}),
        ({}, {"frame_size": None}),
        ({}, {"options": BuildOptions("fp16")}),
        ({}, {"options": BuildOptions("fp32", weakly_typed=True)}),
    ],
    ids=["file", "threshold", "size", "dynamic size", "frame", "dynamic", "precision", "typing"],
)
def test_engines_for_different_work_are_kept_side_by_side(obtain, first, second):
    plans = [obtain(**changes)[0] for changes in (first, second, first, second)]
    assert plans == [b"plan\n1", b"plan\n2"] * 2


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ("gpu", "built for Orin, compute capability 8.7, not Thor"),
        ("platform", "not Plan9"),
        ("version", f"built for TensorRT-RTX {tensorrt_rtx.__version__}, not TensorRT-RTX 9.9"),
        ("options", "built for other options"),
    ],
)
def test_a_stale_or_foreign_engine_is_replaced_with_a_line_that_says_why(
    obtain, monkeypatch, change, why
):
    obtain()
    loaded = []
    changes = {"load": lambda plan: loaded.append(plan) or plan}
    match change:
        case "gpu":
            changes["gpu"] = "Thor"
        case "options":
            changes["options"] = BuildOptions("fp32", workspace_mb=2048)
        case "platform":
            monkeypatch.setattr(cache.platform, "system", lambda: "Plan9")
        case "version":
            monkeypatch.setattr(tensorrt_rtx, "__version__", "9.9")
    plan, (line,) = obtain(**changes)
    assert why in line
    assert loaded == [b"plan\n2"]
    assert obtain(**changes) == (plan, [])


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-1],
        lambda content: content.replace(b"plan", b"plen"),
        lambda content: content.replace(b'"gpu"', b"\xff"),
    ],
    ids=["empty", "cut short", "in the engine", "in the label"],
)
def test_a_damaged_engine_never_reaches_tensorrt(obtain, tmp_path, damage):
    obtain()
    (path,) = (tmp_path / "edgecrack" / "tensorrt").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    plan, (line,) = obtain()
    assert (plan, "is damaged" in line) == (b"plan\n2", True)
    assert obtain() == (plan, [])


def test_an_engine_outlives_a_change_to_the_card_inside_the_file(obtain):
    plan, _ = obtain()
    unlabelled = onnx.load_from_string(USUAL["onnx_bytes"])
    unlabelled.metadata_props.pop()
    assert obtain(onnx_bytes=unlabelled.SerializeToString()) == (plan, [])


def refuse_the_first(plan):
    if plan != b"plan\n1":
        return plan
    make_logger(tensorrt_rtx).log(tensorrt_rtx.ILogger.ERROR, "Serialization assertion failed.")
    return None


def test_an_engine_that_tensorrt_refuses_is_rebuilt(obtain):
    obtain()
    plan, (line,) = obtain(load=refuse_the_first)
    assert plan == b"plan\n2"
    assert "refused the cached one (Serialization assertion failed.)" in line


def test_a_new_engine_that_is_refused_is_an_error_and_is_not_kept(obtain):
    with pytest.raises(EdgecrackError, match=r"cannot load it on Orin.*Serialization assertion"):
        obtain(load=refuse_the_first)
    assert obtain()[0] == b"plan\n2"


def test_a_cache_that_cannot_be_written_is_only_a_warning(obtain, tmp_path, caplog):
    (tmp_path / "edgecrack").write_text("A file where the folder should be.")
    plan, (_, warning) = obtain()
    assert plan == b"plan\n1"
    assert "cannot be written" in warning
    assert caplog.records[-1].levelno == logging.WARNING
