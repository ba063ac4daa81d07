import csv
import errno
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import edgecrack
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.errors import has_extra
from edgecrack_runtime.sinks.video import VideoWriter
from edgecrack_runtime.sources.video import VideoSource

QUICK = ("--engine", "onnxruntime", "--precision", "fp32", "--size", 256)
NO_TORCH = ("torch", "safetensors", "onnxscript", "matplotlib")
BASE_INSTALL = (*NO_TORCH, "onnx")


def rows(folder):
    with Path(folder, "frames.csv").open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table))


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_writes_summary_table_overlay_and_masks(cli, clip):
    summary = cli.json("run", "--video", clip, "--masks")

    out = Path("results/001")
    assert json.loads((out / "summary.json").read_text()) == summary
    assert (summary["model"], summary["input_size"]) == ("bundled", [640, 352])
    assert (summary["frames"], summary["dropped_frames"], summary["complete"]) == (20, 0, True)
    assert 0 < summary["latency_ms"]["p50"] <= summary["latency_ms"]["p99"]
    assert summary["fps"] > 0 and summary["peak_rss_mb"] > 50 and summary["gpu_memory_mb"] is None
    reference = "torch fp32" if has_extra("train") else "onnxruntime fp32"
    assert summary["parity"]["reference"] == reference
    assert (summary["parity"]["frames"], summary["parity"]["passed"]) == (20, True)

    table = rows(out)
    assert ",".join(table[0]) == (
        "frame,name,time_s,crack_fraction,length_px,mean_width_px,max_width_px,components,"
        "endpoints,junctions,loops"
    )
    assert [float(row["time_s"]) for row in table] == [index / 10 for index in range(20)]
    lengths = [float(row["length_px"]) for row in table]
    assert summary["topology"]["length_px"] == pytest.approx(np.mean(lengths), abs=0.01)
    assert summary["topology"]["frames_with_cracks"] == 20

    with VideoSource(out / "overlay.mp4") as overlay:
        for frame, row in zip(overlay, table, strict=True):
            mask = np.asarray(Image.open(out / "masks" / f"{frame.index:06}.png"))
            assert mask.shape == (360, 640) and set(np.unique(mask)) == {0, 255}
            assert (mask > 0).mean() == pytest.approx(float(row["crack_fraction"]), rel=0.1)
            redness = frame.image[..., 0].astype(int) - frame.image[..., 1]
            assert redness[mask > 0].mean() > 60 > 10 > redness[mask == 0].mean()


def test_images_keep_their_names_and_a_bad_one_loses_no_other(cli):
    folder = Path("Straße")
    folder.mkdir()
    for seed, name in enumerate(["裂缝 1.JPG", "a.jpg", "a.png", "=1+1.png", "[red]v1.2.png"]):
        Image.fromarray(render_road(seed, Size(200 + 50 * seed, 150))[0]).save(folder / name)
    for litter in ("._a.jpg", "Thumbs.db", "broken.png"):
        (folder / litter).write_bytes(b"\0\5")

    message = cli.error("run", "--images", folder, "--masks", "--out", "out", *QUICK)

    assert "broken.png" in message and "5 frames are kept" in message
    names = ["'=1+1.png", "[red]v1.2.png", "a.jpg", "a.png", "裂缝 1.JPG"]
    assert [row["name"] for row in rows("out")] == names
    stems = {"=1+1", "[red]v1.2", "a.jpg", "a.png", "裂缝 1"}
    assert {path.stem for path in Path("out/masks").iterdir()} == stems
    assert {path.stem for path in Path("out/overlays").iterdir()} == stems
    assert Image.open("out/masks/a.png.png").size == (300, 150)


def test_the_segmenter_gives_what_a_run_gives(cli):
    image, truth = render_road(901, Size(900, 500))
    Image.fromarray(image).save("road.png")
    cli("run", "--images", "road.png", "--masks", "--no-reference", *QUICK[:4])

    with edgecrack.Segmenter(engine="onnxruntime", precision="fp32") as segment:
        found = segment(image)

    assert np.array_equal(found.mask, np.asarray(Image.open("results/001/masks/road.png")) > 0)
    assert found.topology.length_px == pytest.approx(
        float(rows("results/001")[0]["length_px"]), abs=0.01
    )
    assert 2 * (found.mask & truth).sum() / (found.mask.sum() + truth.sum()) > 0.55
    with pytest.raises(edgecrack.EdgecrackError, match="closed"):
        segment(image)


@pytest.mark.parametrize("array", [np.zeros((9, 9), np.uint8), np.zeros((9, 9, 3)), None])
def test_the_segmenter_says_what_it_takes(array):
    with (
        edgecrack.Segmenter(engine="onnxruntime", precision="fp32") as segment,
        pytest.raises(edgecrack.EdgecrackError, match="H×W×3 uint8"),
    ):
        segment(array)


def test_the_bundled_model_draws_the_crack_in_the_handheld_video_upright(cli, real_data):
    video = real_data / "video/handheld.mp4"
    summary = cli.json("run", "--video", video, "--masks", "--no-overlay", "--no-reference")
    assert summary["parity"] is None and not Path("results/001/overlay.mp4").exists()
    assert summary["topology"]["frames_with_cracks"] >= 0.95 * summary["frames"]
    mask = np.asarray(Image.open("results/001/masks/000000.png")) > 0
    assert mask.shape == (1280, 720)
    assert mask.any(axis=1).mean() > 0.7 and mask.mean() < 0.03


def test_crack_free_frames_leave_parity_unproven_and_exit_0(cli):
    Image.fromarray(render_road(5, Size(256, 256), cracked=False)[0]).save("sound.png")
    result = cli("run", "--images", "sound.png", "--json", *QUICK)
    assert json.loads(result.stdout)["parity"]["passed"] is None
    assert "unproven" in result.stderr


def test_one_file_is_enough_on_a_device(cli, clip, model_copy):
    shutil.copy(model_copy / "model.int8.onnx", "copied.onnx")
    done = cli.without(BASE_INSTALL, "run", "--video", clip, "--model", "copied.onnx", "--json")
    summary = json.loads(done.stdout)
    assert (summary["precision"], summary["topology"]["frames_with_cracks"]) == ("int8", 20)
    assert summary["parity"]["passed"] is None and "Parity was not measured" in done.stderr


@pytest.mark.slow
def test_the_demo_needs_no_extra_and_ignores_the_pointer(cli):
    Path("runs").mkdir()
    Path("runs/latest").write_text("gone\n")
    summary = json.loads(cli.without(BASE_INSTALL, "demo", "--json").stdout)
    assert summary["model"] == "bundled"
    assert summary["parity"]["reference"] == "onnxruntime fp32"
    assert summary["topology"]["frames_with_cracks"] == summary["frames"] == 90
    assert Image.open("results/001/demo.jpg").size == (2560, 720)
    assert "which is gone" in cli.error("run", "--images", "results/001/demo.jpg")


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (("train",), "train"),
        (("import", "x.pth", "--out", "x"), "train"),
        (("export", "--int8"), "export"),
        (("run", "--images", "x.png", "--engine", "torch"), "train"),
    ],
)
def test_a_missing_extra_gets_one_line_with_the_command(cli, arguments, extra):
    Image.new("RGB", (8, 8)).save("x.png")
    done = cli.without(BASE_INSTALL, *arguments)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert line.endswith(f'pip install "edgecrack[{extra}]"')


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "does not exist"), (b"", "is empty"), (b"text", "cannot be read")]
)
def test_an_unreadable_video_is_named(cli, content, cause):
    if content is not None:
        Path("[b]x.mp4").write_bytes(content)
    assert f"[b]x.mp4 {cause}" in cli.error("run", "--video", "[b]x.mp4")
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("file", "engine"),
    [("model.json", "auto"), ("model.fp32.onnx", "auto"), ("weights.safetensors", "torch")],
)
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_model_file_is_named(cli, clip, model_copy, file, engine, kept):
    content = (model_copy / file).read_bytes()
    (model_copy / file).write_bytes(content[: int(kept * len(content))])
    for model in (model_copy, model_copy / file):
        message = cli.error("run", "--video", clip, "--model", model, "--engine", engine)
        assert f"{file} is damaged" in message
    assert not Path("results").exists()


def test_a_lone_file_with_a_hole_in_its_weights_is_refused(cli, clip, model_copy):
    content = bytearray((model_copy / "model.fp32.onnx").read_bytes())
    weights = max(
        onnx.load_from_string(bytes(content)).graph.initializer, key=lambda t: t.ByteSize()
    )
    start = content.index(weights.raw_data)
    content[start : start + 4096] = bytes(4096)
    Path("holed.onnx").write_bytes(content)
    assert "holed.onnx is damaged" in cli.error("run", "--video", clip, "--model", "holed.onnx")


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_a_32_bit_image_is_refused_and_not_read_as_black(cli, dtype):
    Image.fromarray(np.full((8, 8), 200, dtype)).save("deep.tif")
    assert "no fixed range" in cli.error("run", "--images", "deep.tif")


def test_earlier_results_are_kept(cli, clip):
    quick = (*QUICK, "--no-reference", "--out", "out")
    cli("run", "--video", clip, "--masks", *quick)
    Path("out/notes.txt").write_text("mine")
    before = snapshot("out")

    assert "--overwrite" in cli.error("run", "--video", clip, *quick)
    assert "--overwrite" in cli.error("demo", "--out", "out")
    cli.error("run", "--video", "missing.mp4", "--overwrite", *quick)
    assert "as an image" in cli.error("run", "--images", clip, "--overwrite", *quick)
    assert "would replace" in cli.error("run", "--video", "out/overlay.mp4", "--overwrite", *quick)
    assert snapshot("out") == before

    cli("run", "--video", clip, "--overwrite", "--no-overlay", *quick)
    assert {path.name for path in snapshot("out")} == {"notes.txt", "frames.csv", "summary.json"}

    Path("out/masks").mkdir()
    assert "not written by" in cli.error("run", "--video", clip, "--overwrite", *quick)


def test_a_full_disk_keeps_the_summary(cli, clip, monkeypatch):
    write = VideoWriter.write

    def until_full(writer, image, time_s, draw):
        if time_s >= 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(writer, image, time_s, draw)

    monkeypatch.setattr(VideoWriter, "write", until_full)
    message = cli.error("run", "--video", clip, "--no-reference", *QUICK)
    assert "No space left" in message and "10 frames are kept" in message
    assert json.loads(Path("results/001/summary.json").read_text())["complete"] is False


def test_a_datasets_masks_are_never_taken_for_earlier_results(cli, small_dataset):
    before = snapshot(small_dataset)
    cli.error("run", "--images", small_dataset / "images", "--out", small_dataset, "--overwrite")
    assert snapshot(small_dataset) == before


def test_a_recording_that_is_cut_off_keeps_its_results_and_exits_1(cli, clip):
    Path("cut.mp4").write_bytes(clip.read_bytes()[: clip.stat().st_size * 3 // 4])
    message = cli.error("run", "--video", "cut.mp4", "--no-reference", *QUICK)
    summary = json.loads(Path("results/001/summary.json").read_text())
    assert 10 <= summary["frames"] == len(rows("results/001")) < 20 and not summary["complete"]
    assert f"{float(rows('results/001')[-1]['time_s']):.2f} s" in message


@pytest.mark.parametrize(
    "arguments", [(), ("--video", "a", "--images", "b"), ("--video", "a", "--size", "0")]
)
def test_wrong_usage_exits_2(cli, arguments):
    assert "Usage:" in cli("run", *arguments, code=2).stderr


def test_a_secret_that_is_given_in_the_wrong_way_is_not_repeated(cli, clip):
    unquoted = cli("run", "--camera", "rtspsrc", "user-pw=sesame", "!", "appsink", code=2).stderr
    in_an_archive = cli.error("run", "--video", "camera/live?psw=sesame", clip, *QUICK)
    assert "in quotes" in unquoted and "--camera" in in_an_archive
    assert "sesame" not in unquoted + in_an_archive and not Path("results").exists()
