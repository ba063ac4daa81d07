"""`--overwrite` removes what edgecrack wrote, and nothing else."""

import json
from pathlib import Path

import pytest
from PIL import Image

from tests.edgecrack.inference.test_run import QUICK, snapshot

RUN = ("run", *QUICK, "--no-reference", "--out", "out")


def names(folder):
    return {path.relative_to(folder).as_posix() for path in snapshot(folder)}


def put(*files):
    for file in map(Path, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    return {Path(file).relative_to("out").as_posix() for file in files}


@pytest.mark.parametrize("killed", [False, True])
def test_a_users_files_among_the_masks_of_a_video_stay(cli, clip, killed):
    cli(*RUN, "--video", clip, "--masks", "--segment", 1)
    mine = put(
        "out/masks/notes.txt",
        "out/masks/000003 corrected.png",
        "out/masks/best/000003.png",
        "out/overlay-20261230.mp4",
    )
    if killed:  # Between the last mask and its row.
        Path("out/summary.json").rename("out/.unfinished")
        table = Path("out/frames.csv")
        table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))

    summary = cli.json(*RUN, "--video", clip, "--masks", "--every", 10, "--overwrite")
    ours = {"summary.json", "frames.csv", "overlay.mp4", "masks/000000.png", "masks/000010.png"}
    assert names("out") == ours | mine and "overlay-20261230.mp4" not in summary["files"]
    for _ in range(2):
        cli(*RUN, "--video", clip, "--no-overlay", "--every", 10, "--overwrite")
        assert names("out") == {"summary.json", "frames.csv", *mine}


def test_a_users_files_among_the_pictures_of_images_stay(cli):
    Path("photos").mkdir()
    for name in ("a.jpg", "a.png", "=1+1.png", "x;-1.png", "Straße v1.2.png"):
        Image.new("RGB", (64, 64)).save(f"photos/{name}")
    Image.new("RGB", (64, 64)).save("other.png")
    cli(*RUN, "--images", "photos", "--masks")
    mine = put("out/masks/a.png", "out/masks/label.png", "out/overlays/Straße v1.jpg")
    cli(*RUN, "--images", "other.png", "--overwrite")
    assert names("out") == {"summary.json", "frames.csv", "overlays/other.jpg", *mine}


def test_masks_are_the_users_if_the_run_beside_them_made_none(cli):
    Image.new("RGB", (64, 64)).save("a.png")
    Image.new("RGB", (64, 64)).save("b.png")
    cli(*RUN, "--images", "a.png", "--masks")
    put("out/masks/notes.txt")
    assert "masks" not in cli.json(*RUN, "--images", "a.png", "--overwrite")["files"]
    mine = put("out/masks/a.png")
    cli(*RUN, "--images", "b.png", "--overwrite")
    assert mine < names("out")


def test_an_unreadable_image_makes_no_file_of_the_users_ours(cli):
    Path("photos").mkdir()
    Image.new("RGB", (64, 64)).save("photos/a.png")
    Path("photos/bad.png").write_text("damaged")
    cli.error(*RUN, "--images", "photos", "--masks")
    mine = put("out/masks/240517.png")
    cli.error(*RUN, "--images", "photos", "--masks", "--overwrite")
    assert mine < names("out")
    put("out/masks/bad.png")
    assert "not among" in cli.error(*RUN, "--images", "photos", "--masks", "--overwrite")


def test_a_users_file_with_a_name_that_the_run_needs_is_not_replaced(cli, clip):
    cli(*RUN, "--video", clip, "--masks", "--every", 10)
    put("out/masks/000005.png")
    before = snapshot("out")
    assert "000005.png" in cli.error(*RUN, "--video", clip, "--masks", "--overwrite")
    assert snapshot("out") == before


def test_masks_that_lie_behind_a_link_keep_their_neighbours(cli, clip):
    cli(*RUN, "--video", clip, "--masks", "--every", 10)
    Path("out/masks").rename("disk")
    Path("out/masks").symlink_to("../disk")
    Path("disk/notes.txt").write_text("mine")
    cli(*RUN, "--video", clip, "--masks", "--every", 15, "--overwrite")
    assert names("disk") == {"notes.txt", "000000.png", "000015.png"}


def test_an_archive_keeps_a_users_files_among_its_masks(cli, clip):
    archive = (*RUN, "--video", clip.parent, "--masks", "--every", 10)
    cli(*archive)
    mine = put("out/road/masks/notes.txt")
    cli(*archive, "--overwrite")
    assert mine < names("out")


def test_a_survey_keeps_a_users_files_among_its_top_views(cli, tool):
    from tests.edgecrack.surveying.conftest import Lane

    drives, lane = tool("survey.drives"), Lane()
    poses = drives.poses(1.2, 11, 0.8, 10, 0, sway=0)
    video = drives.film(Path("drive.mp4"), lane.rows, lane.texel_m, lane.mount, poses)
    survey = ("survey", "--video", video, "--rig", "drive.toml", "--out", "out", *QUICK[:4])
    assert len(cli.json(*survey, "--section-m", 4)["sections"]) > 2
    mine = put("out/top-views/00001-marked.jpg", "out/top-views/for the council/00002.jpg")

    cli(*survey, "--overwrite")
    pictures = {name for name in names("out") if name.startswith("top-views")}
    assert pictures == {"top-views/00001.jpg", "top-views/00001-plain.jpg", *mine}

    put("out/top-views/00003.jpg")
    assert "00003.jpg" in cli.error(*survey, "--section-m", 4, "--overwrite")


def test_a_summary_cannot_send_overwrite_outside_its_folder(tmp_path):
    from edgecrack.surveying.report.results import own_files

    sections = [{"picture": "../holiday.jpg"}, {"picture": "top-views/../../a.jpg"}, 7]
    (tmp_path / "summary.json").write_text(json.dumps({"sections": sections}))
    assert not [name for name in own_files(tmp_path) if ".." in name]
