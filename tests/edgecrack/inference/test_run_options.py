"""`run` with --roi, --tile and --every."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

import edgecrack
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.sources.video import VideoSource
from tests.edgecrack.inference.test_run import QUICK, rows


def mask_in(summary, stem):
    return np.asarray(Image.open(Path(summary["out"], "masks", f"{stem}.png"))) > 0


def test_a_region_gives_the_masks_of_its_crop_in_their_place(cli):
    image = render_road(1, Size(512, 384))[0]
    for name, picture in ("whole", image), ("crop", image[192:, 128:]):
        Path(name).mkdir()
        Image.fromarray(picture).save(f"{name}/a.png")
    run = ("run", *QUICK, "--masks", "--images")
    crop, region = cli.json(*run, "crop"), cli.json(*run, "whole", "--roi", "0.25, 0.5, 1, 1")

    assert crop["topology"]["length_px"] > 100
    assert np.array_equal(mask_in(region, "a"), np.pad(mask_in(crop, "a"), ((192, 0), (128, 0))))
    for key in "topology", "sample_topology", "parity", "input_size":
        assert region[key] == crop[key]
    assert region["roi"] == [[0.25, 0.5], [1, 0.5], [1, 1], [0.25, 1]]
    overlay = np.asarray(Image.open(Path(region["out"], "overlays/a.jpg"))).astype(int)
    assert (overlay[..., 0] - overlay[..., 1])[mask_in(region, "a")].mean() > 50
    assert (overlay[192, 140:, 0] - overlay[192, 140:, 2]).mean() > 50


def test_a_wrong_region_makes_no_folder(cli, clip):
    assert "fractions" in cli.error("run", "--video", clip, "--roi", "0,180,640,360")
    cli("run", "--video", clip, "--roi", "lower half", code=2)
    assert not Path("results").exists()


def test_python_takes_a_results_own_region_and_numpys_numbers(clip):
    quick = {"engine": "onnxruntime", "precision": "fp32", "size": 128, "reference": False}
    first = edgecrack.run(clip, roi=[0, 0.5, 1, 1], every=10, **quick)
    again = edgecrack.run(clip, roi=first.roi, every=np.int64(10), **quick)
    assert (again.roi, again.every, again.topology) == (first.roi, 10, first.topology)


@pytest.mark.parametrize("wrong", [{"roi": "0,0.5,1,1"}, {"every": 2.5}, {"tile": 512}])
def test_python_refuses_an_option_of_the_wrong_kind(clip, wrong):
    with pytest.raises(edgecrack.EdgecrackError, match=f"{next(iter(wrong))} .* not "):
        edgecrack.run(clip, **wrong)
    assert not Path("results").exists()


def test_every_nth_frame_keeps_its_number_and_its_time(cli, clip):
    run = ("run", "--video", clip, *QUICK, "--no-reference")
    everything, thinned = cli.json(*run), cli.json(*run, "--every", 3)
    assert rows(thinned["out"]) == rows(everything["out"])[::3]
    assert (thinned["frames"], thinned["dropped_frames"], thinned["complete"]) == (7, 0, True)
    with VideoSource(Path(thinned["out"], "overlay.mp4")) as overlay:
        assert [float(frame.time_s) for frame in overlay] == pytest.approx(np.arange(7) * 0.3)


def test_images_that_are_passed_over_are_not_read(cli):
    Path("photos").mkdir()
    for name in "ac":
        Image.new("RGB", (64, 64)).save(f"photos/{name}.png")
    Path("photos/b.png").write_text("damaged")
    summary = cli.json("run", "--images", "photos", *QUICK, "--every", 2, "--no-reference")
    assert [(r["frame"], r["name"]) for r in rows(summary["out"])] == [
        ("0", "a.png"),
        ("2", "c.png"),
    ]


def test_tiles_find_the_cracks_that_shrinking_loses(cli):
    image, truth = render_road(1, Size(900, 600))
    Image.fromarray(image).save("a.png")
    run = ("run", "--images", "a.png", *QUICK, "--masks")
    shrunk, tiled = cli.json(*run), cli.json(*run, "--tile")

    def dice(summary):
        drawn = mask_in(summary, "a")
        return 2 * (drawn & truth).sum() / (drawn.sum() + truth.sum())

    assert tiled["input_size"] == [256, 256] and tiled["parity"]["passed"]
    assert dice(tiled) > max(0.6, dice(shrunk) + 0.05)


def test_a_crack_of_two_pixels_crosses_the_seams_of_a_4k_frame_in_one_piece(cli):
    random = np.random.default_rng(0)
    road = random.normal(130, 6, (2160, 3840)).astype(np.uint8)
    columns = np.arange(100, 3740, 12)
    rows = np.linspace(200, 1900, len(columns)) + random.normal(0, 3, len(columns)).cumsum()
    line = Image.new("1", (3840, 2160))
    ImageDraw.Draw(line).line(list(zip(columns, rows, strict=True)), 1, 2)
    crack = np.asarray(line)
    Image.fromarray(np.where(crack, 40, road)).save("a.bmp")
    exact = ("--engine", "onnxruntime", "--precision", "fp32", "--no-reference", "--no-overlay")
    drawn = mask_in(cli.json("run", "--images", "a.bmp", "--tile", "--masks", *exact), "a")
    pieces = cv2.connectedComponents(drawn.view(np.uint8))[1]
    assert len(np.unique(pieces[crack & drawn])) == 1
    assert drawn[crack].mean() > 0.95 and drawn.mean() < 0.01
