"""Under `auto`, results come from a precision that passes parity on the user's own frames."""

import json
import time
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import edgecrack
from edgecrack.engines import EngineConfig, backends, benchmark
from edgecrack.engines.benchmark import BenchmarkResult, Workload
from edgecrack.io.folders import find_model
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.sinks.video import VideoWriter
from edgecrack_runtime.sources.video import VideoSource
from tests.edgecrack.inference.test_run import rows

AUTO = ("--engine", "onnxruntime")
SIZE = Size(448, 256)


@pytest.fixture(autouse=True)
def int8_is_the_fastest(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for precision, ms in {"fp32": 30, "fp16": 30, "int8": 10}.items():
        config = EngineConfig("onnxruntime", precision)
        benchmark.cache_result(find_model("bundled"), config, Workload(), BenchmarkResult(ms, True))


@pytest.fixture
def spoil_int8(monkeypatch):
    """INT8 then gives `spoil(logits, image)`. Returns a list that grows with each such call."""

    def install(spoil):
        calls, opened = [], backends.OnnxRuntimeBackend.open

        def open_spoilt(backend, model, card, precision, streaming):
            engine = opened(backend, model, card, precision, streaming)
            logits = engine.logits
            if precision == "int8":
                engine.logits = lambda image: calls.append(1) or spoil(logits(image), image)
            return engine

        monkeypatch.setattr(backends.OnnxRuntimeBackend, "open", open_spoilt)
        return calls

    return install


def half_blind(logits, image):
    logits[:, ::2] = -50
    logits[: len(logits) // 2] = -50
    return logits


@pytest.fixture(scope="module")
def roads():
    return [render_road(seed, SIZE)[0] for seed in range(8)]


@pytest.fixture
def night(roads):
    """So dark that INT8, whose steps are two levels, really is far off in crack length."""
    Path("night").mkdir()
    for number, road in enumerate(roads):
        levels = np.where(road > 0.75 * road.mean(), 8, 4).astype(np.uint8)
        Image.fromarray(levels).save(f"night/{number}.png")
    return "night"


def film(images):
    with closing(VideoWriter(Path("road.mp4"), SIZE, Fraction(30))) as writer:
        for index, image in enumerate(images):
            writer.write(image, Fraction(index, 30))
    return "road.mp4"


def test_footage_on_which_int8_misses_gets_the_results_of_fp32(cli, night):
    summary = cli.json("run", "--images", night, "--masks", *AUTO)
    exact = cli.json("run", "--images", night, *AUTO, "--precision", "fp32", "--no-reference")
    assert (summary["precision"], summary["parity"]["passed"]) == ("fp32", True)
    assert rows(summary["out"]) == rows(exact["out"]) and summary["complete"]
    assert "int8 misses its parity budget" in summary["warnings"][0]
    assert sorted(path.name for path in Path("results").iterdir()) == ["001", "002"]


def test_a_named_precision_never_changes(cli, night):
    summary = cli.json("run", "--images", night, *AUTO, "--precision", "int8")
    assert (summary["precision"], summary["parity"]["passed"]) == ("int8", False)


def test_int8_stays_where_it_passes(cli, clip):
    summary = cli.json("run", "--video", clip, *AUTO, "--no-reference", "--no-overlay")
    assert (summary["precision"], summary["warnings"]) == ("int8", [])


@pytest.mark.parametrize(
    "spoil", [half_blind, lambda logits, _: logits * np.nan], ids=["half blind", "NaN"]
)
def test_a_miss_is_found_early_and_without_the_reference(cli, roads, spoil_int8, spoil):
    calls = spoil_int8(spoil)
    video = film(roads[index // 8] for index in range(64))
    summary = cli.json("run", "--video", video, *AUTO, "--no-reference", "--no-overlay")
    assert (summary["precision"], summary["frames"], len(rows(summary["out"]))) == ("fp32", 64, 64)
    assert len(calls) < 32


def test_cracks_that_only_int8_predicts_are_a_miss(cli, spoil_int8):
    def striped(logits, _):
        logits[::8] = 50
        return logits

    spoil_int8(striped)
    Image.new("RGB", SIZE, "grey").save("uncracked.png")
    summary = cli.json("run", "--images", "uncracked.png", *AUTO, "--no-reference")
    assert (summary["precision"], summary["topology"]["length_px"]) == ("fp32", 0)


def test_a_miss_that_only_the_last_comparison_finds_is_mended_too(cli, roads, spoil_int8):
    spoil_int8(lambda logits, image: half_blind(logits, image) if image.mean() < 50 else logits)
    video = film([*roads, *roads, roads[0], *(each // 4 for each in roads)])
    summary = cli.json("run", "--video", video, *AUTO, "--no-overlay")
    assert (summary["precision"], summary["parity"]["passed"]) == ("fp32", True)


def test_a_short_video_that_starts_well_is_checked_at_its_end_too(cli, roads, spoil_int8):
    spoil_int8(lambda logits, image: half_blind(logits, image) if image.mean() < 50 else logits)
    video = film([*[roads[1]] * 20, *[roads[1] // 4] * 20])
    summary = cli.json("run", "--video", video, *AUTO, "--no-reference", "--no-overlay")
    assert (summary["precision"], summary["frames"]) == ("fp32", 40)


def test_a_truncated_video_is_checked_at_its_end_too(cli, roads, spoil_int8, monkeypatch):
    frames = VideoSource.__iter__

    def truncated(source):
        yield from frames(source)
        raise edgecrack.EdgecrackError("The video is truncated.")

    monkeypatch.setattr(VideoSource, "__iter__", truncated)
    spoil_int8(lambda logits, image: half_blind(logits, image) if image.mean() < 50 else logits)
    video = film([*[roads[1]] * 20, *[roads[1] // 4] * 20])
    cli.error("run", "--video", video, *AUTO, "--no-reference", "--no-overlay", "--out", "out")
    summary = json.loads(Path("out/summary.json").read_text())
    assert (summary["precision"], summary["frames"]) == ("fp32", 40)
    assert "truncated" in summary["cut_short_by"]


def test_a_camera_falls_back_and_goes_on_with_the_frames_in_flight(roads, spoil_int8, monkeypatch):
    from edgecrack_runtime.sources import Frame

    class Camera:
        label, frame_size, rate, expected_frames = "camera", SIZE, Fraction(30), None
        dropped_frames, gaps, entered, yuv, decoder, live = 0, (), 0, None, "cpu", True

        def __enter__(self):
            assert not self.entered
            self.entered = True

        def __exit__(self, *exception):
            pass

        def stop(self):
            pass

        def __iter__(self):
            for i in range(40):
                name = f"{i:06}"
                yield Frame(i, name, name, Fraction(i, 30), roads[i % 5], time.perf_counter())

    spoil_int8(half_blind)
    monkeypatch.setattr("edgecrack.inference.options.CameraSource", lambda *_: Camera())
    result = edgecrack.run(camera=0, engine="onnxruntime", overlay=False)
    assert (result.precision, result.parity.passed) == ("fp32", True)
    lengths = [float(row["length_px"]) for row in rows(result.out)]
    assert len(lengths) == 40 and lengths[-5:] == lengths[-10:-5]
    assert sum(lengths[:5]) < 0.9 * sum(lengths[-5:])
    (warning,) = result.warnings
    assert "takes over after" in warning


def test_the_segmenter_falls_back_before_it_answers(roads, spoil_int8):
    spoil_int8(half_blind)
    with (
        edgecrack.Segmenter(engine="onnxruntime") as auto,
        edgecrack.Segmenter(engine="onnxruntime", precision="fp32") as exact,
    ):
        assert auto.precision == "int8"
        assert np.array_equal(auto(roads[1]).mask, exact(roads[1]).mask)
        assert auto.precision == "fp32"


def test_a_long_good_stretch_does_not_outweigh_a_miss_after_it(roads, spoil_int8):
    spoil_int8(lambda logits, image: half_blind(logits, image) if image.mean() < 50 else logits)
    with edgecrack.Segmenter(engine="onnxruntime") as segment:
        for index in range(130):
            segment(roads[index % 7])
        assert segment.precision == "int8"
        for index in range(32):
            segment(roads[index % 7] // 4)
        assert segment.precision == "fp32"


def test_an_interrupted_call_does_not_answer_the_next(roads, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with edgecrack.Segmenter(engine="onnxruntime") as segment:
        expected = segment(roads[2]).mask
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("edgecrack_runtime.engines.pooled.PooledEngine.collect", interrupt)
            segment(roads[1])
        assert np.array_equal(segment(roads[2]).mask, expected) and segment.precision == "int8"


def test_results_that_missed_never_pass_for_complete(cli, night, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("edgecrack.engines.deployment.Deployment.fall_back", interrupt)
    cli("run", "--images", night, *AUTO, "--out", "out", code=1)
    summary = json.loads(Path("out/summary.json").read_text())
    assert not summary["complete"] and "parity" in summary["cut_short_by"]


def test_tiles_fall_back_on_nan_too(cli, night, spoil_int8):
    spoil_int8(lambda logits, _: logits * np.nan)
    tiled = ("--images", f"{night}/0.png", "--tile", "--no-reference")
    assert cli.json("run", *tiled, *AUTO)["precision"] == "fp32"


def test_a_survey_falls_back(cli, tool, spoil_int8):
    from edgecrack.synthetic.filming import Mount
    from edgecrack.synthetic.lane import Road

    drives, road = tool("survey.drives"), Road(0, 14, (1,))
    mount, poses = Mount(Size(512, 384), 2.0, 90, 80), drives.poses(1.5, 12, 0.8, 10, 0, sway=0)
    video = drives.film(Path("drive.mp4"), road.rows, road.texel_m, mount, poses)
    survey = ("survey", "--video", video, "--rig", video.with_suffix(".toml"), *AUTO)
    spoil_int8(half_blind)
    auto, exact = cli.json(*survey), cli.json(*survey, "--precision", "fp32")
    assert (auto["precision"], auto["sections"]) == ("fp32", exact["sections"])
    assert any("int8 misses" in warning for warning in auto["warnings"])


@pytest.mark.slow
def test_each_video_of_an_archive_gets_a_precision_that_passes_on_it(cli, night, clip):
    with av.open("night.mkv", "w") as file:  # Without loss, which would leave nothing to see.
        stream = file.add_stream("ffv1", 1, width=SIZE.width, height=SIZE.height, pix_fmt="bgr0")
        for picture in sorted(Path(night).iterdir()):
            file.mux(stream.encode(av.VideoFrame.from_image(Image.open(picture))))
        file.mux(stream.encode())
    summary = cli.json("run", "--video", clip, "night.mkv", *AUTO, "--no-overlay")
    assert [video["precision"] for video in summary["videos"]] == ["int8", "fp32"]


def test_an_evaluation_falls_back(cli, small_dataset, spoil_int8):
    pytest.importorskip("torch")
    spoil_int8(half_blind)
    summary = cli.json("eval", "--data", small_dataset, "--split", "all", *AUTO)
    assert summary["engine_precision"] == "fp32"
