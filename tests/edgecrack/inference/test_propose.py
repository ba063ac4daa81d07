import json
import re
import shlex
import shutil
import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import edgecrack
from edgecrack.data.dataset import open_dataset
from edgecrack.data.proposals.folder import ProposalWriter
from edgecrack_runtime.sources.images import read_image
from edgecrack_runtime.sources.video import VideoSource
from edgecrack_runtime.store import open_model

MANUAL = Path(__file__).parents[3] / "docs" / "own-model.md"


@pytest.fixture
def photos(small_dataset):
    Path("photos").mkdir()
    for seed in range(6):
        shutil.copy(small_dataset / "images" / f"{seed}.png", "photos")
    return Path("photos")


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def mark_as_checked(image):
    label = Path(image).with_suffix(".json")
    label.write_text(json.dumps(json.loads(label.read_bytes()) | {"flags": {"checked": True}}))


@pytest.mark.slow
def test_photographs_come_back_upright_and_readable_whatever_their_names(cli, photos):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.open("photos/0.png").save("photos/<a> & 裂缝.jpg", exif=turned)
    Path("photos/broken.jpg").write_text("no image")
    before = contents(photos)
    printed = cli.json("data", "propose", "--images", photos, "--out", "set")
    assert printed == json.loads(Path("set/summary.json").read_bytes())
    assert "broken.jpg" in printed["warnings"][0] and "not 50" in printed["warnings"][1]
    assert "images/_a_ _ 裂缝.jpg" in [frame["image"] for frame in printed["frames"]]
    for frame in printed["frames"]:
        stored = np.asarray(Image.open(Path("set", frame["image"])), int)
        assert np.abs(stored - read_image(photos / frame["source_name"])).mean() < 3
    checked = cli.json("data", "check", "set")
    assert checked["images"] == checked["model_labelled"] == len(printed["frames"])
    assert contents(photos) == before


def test_overwrite_keeps_all_that_a_person_touched_and_proposes_other_frames(cli, photos):
    options = {"images": photos, "count": 3, "out": "set"}
    checked, retouched, untouched = (f.image for f in edgecrack.propose_labels(**options).frames)
    mark_as_checked(Path("set", checked))
    Image.open(Path("set", retouched)).save(Path("set", retouched), quality=90)
    before = contents("set/images")
    assert "--overwrite" in cli.error("data", "propose", "--images", photos, "--out", "set")
    for _ in range(2):
        again = edgecrack.propose_labels(**options | {"count": 6}, overwrite=True)
        assert again.kept == [checked, retouched]
        assert before.items() <= contents("set/images").items()
        assert untouched in [frame.image for frame in again.frames] and len(again.frames) == 4

    assert len(edgecrack.propose_labels(**options | {"count": 1}, overwrite=True).kept) == 2
    assert len(contents("set/images")) == 2 * 3
    zipfile.ZipFile("set/for-cvat.zip").extract("annotations.xml", "set/export")
    assert len(edgecrack.propose_labels(**options, overwrite=True).kept) == 3
    assert edgecrack.check_data("set").images == 6


def test_folders_that_hold_something_else_are_refused_unchanged(cli, photos, small_dataset):
    shutil.copytree(small_dataset, "set")
    Path("saved").mkdir()
    zipfile.ZipFile("saved/for-cvat.zip", "w").close()
    before = contents(".")
    for images, out, cause in [
        (photos, photos, "holds the footage"),
        ("set/images", "set", "holds the footage"),
        (photos, "set", "holds something else"),
        (photos, "saved", "not among the earlier results"),
    ]:
        assert cause in cli.error(
            "data", "propose", "--images", images, "--out", out, "--overwrite"
        )
    assert contents(".") == before


def test_bad_input_writes_nothing(cli):
    Image.new("RGB", (64, 48)).save("black.png")
    assert "Left out: 1 blank" in cli.error("data", "propose", "--images", "black.png")
    assert "1,000" in cli.error("data", "propose", "--images", "black.png", "--count", 1001)
    cli("data", "propose", code=2)
    with pytest.raises(edgecrack.EdgecrackError, match="one source"):
        edgecrack.propose_labels("a.mp4", images="black.png")
    assert not Path("results").exists()


@pytest.mark.slow
def test_after_ctrl_c_the_frames_so_far_are_a_dataset(photos, monkeypatch):
    add, calls = ProposalWriter.add, iter([False, False, True])

    def add_or_stop(*arguments, **options):
        if next(calls):
            raise KeyboardInterrupt
        return add(*arguments, **options)

    monkeypatch.setattr(ProposalWriter, "add", add_or_stop)
    with pytest.raises(KeyboardInterrupt):
        edgecrack.propose_labels(images=photos, count=4, out="set")
    summary = json.loads(Path("set/summary.json").read_bytes())
    assert (summary["complete"], len(summary["frames"])) == (False, 2)
    assert len(open_dataset(Path("set"), seed=0, for_training=False).model_labelled) == 2
    assert len(zipfile.ZipFile("set/for-cvat.zip").namelist()) == 3


@pytest.mark.slow
def test_a_video_gives_its_own_frames_with_the_masks_of_run_and_the_same_each_time(clip):
    first, second = (edgecrack.propose_labels(clip, count=4, out=out) for out in "ab")
    assert asdict(first) | {"out": "b"} == asdict(second)
    assert contents("a/images") == contents("b/images")
    with VideoSource(clip) as source:
        frames = [frame.image for frame in source]
    dataset = open_dataset(Path("a"), seed=0)
    samples = {sample.name: sample for sample in dataset.train + dataset.val}
    with edgecrack.Segmenter(engine="onnxruntime", precision="fp32") as segment:
        for frame in first.frames:
            image, label = samples[f"images/road-{frame.frame:06}.jpg"].read()
            mask = segment(frames[frame.frame]).mask
            assert np.abs(image.astype(int) - frames[frame.frame]).mean() < 2
            assert (label & mask).sum() > 0.8 * (label | mask).sum()
            assert frame.time_s == frame.frame / 10


@pytest.mark.slow
def test_a_long_video_of_three_places_gives_three_frames_even_if_it_is_cut_off(long_clip):
    content = long_clip.read_bytes()
    Path("cut.mp4").write_bytes(content[: len(content) * 9 // 10])
    result = edgecrack.propose_labels("cut.mp4", count=20)
    assert sorted(frame.frame // 10 % 3 for frame in result.frames) == [0, 1, 2]
    assert result.examined < 250 and "cut off" in result.warnings[0]


@pytest.mark.slow
def test_the_manuals_loop_runs_and_counts_the_models_labels(cli, clip):
    shutil.copy(clip, "drive.mp4")
    block = re.search(r"```\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1]
    lines = [shlex.split(line, comments=True) for line in block.splitlines()]
    propose, labelme, check, train, *evaluations = lines
    total = len(cli.json(*propose[1:])["frames"])
    assert total >= 12
    for image in sorted(Path(labelme[1]).glob("*.jpg"))[:10]:
        mark_as_checked(image)
    assert re.search(rf"all .* {total - 10}\n", cli(*check[1:]).stdout)
    quick = "--epochs", 1, "--size", 128, "--crop", 64, "--rendered-share", 0
    trained = cli.json(*train[1:], *quick)
    counts = open_model(Path(trained["model"])).card.training["model_labelled"]
    assert trained["model_labelled"] == total - 10
    assert counts == {"train": total - 10, "val": 0, "test": 0}
    for evaluate in evaluations:
        assert cli.json(*evaluate[1:], "--precision", "fp32")["model_labelled"] == 0
    done = cli(*evaluations[0][1:], "--split", "all", "--size", 64)
    assert f"{total - 10} of these {total} labels are still model-labelled" in done.stderr
    assert f"{total - 10} of them model-labelled" in done.stdout


def test_overwrite_keeps_a_frame_that_was_corrected_as_a_mask(photos):
    options = {"images": photos, "count": 2, "out": "set"}
    corrected, _ = (frame.image for frame in edgecrack.propose_labels(**options).frames)
    (masks := Path("set/round-1/export/SegmentationClass")).mkdir(parents=True)
    Image.new("L", (128, 96)).save(masks / f"{Path(corrected).stem}.png")
    assert edgecrack.propose_labels(**options, overwrite=True).kept == [corrected]


def test_each_round_is_told_to_unpack_into_a_folder_of_its_own(cli, photos):
    arguments = "data", "propose", "--images", photos, "--count", 1, "--out", "set", "--overwrite"
    assert "into set/round-1" in cli(*arguments).stdout
    zipfile.ZipFile("set/for-cvat.zip").extract("annotations.xml", "set/round-1")
    assert "into set/round-2" in cli(*arguments).stdout
