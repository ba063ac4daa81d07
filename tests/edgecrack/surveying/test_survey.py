import csv
import errno
import json
import resource
import shutil
import signal
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest

import edgecrack
from edgecrack.io import results
from edgecrack.surveying.footage.drive import public_names
from edgecrack.surveying.geometry.camera import read_rig
from edgecrack.synthetic.filming import Mount, write_gpx
from edgecrack.synthetic.lane import Road
from edgecrack_runtime.arrays import Size

QUICK = ("--engine", "onnxruntime", "--precision", "fp32")
HOSTILE = "=1+1 <img src=x onerror=alert(1)> é"


def read_rows(folder):
    with Path(folder, "sections.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def surveyed(drive, drives):
    """With a gap, a noisy name and a track."""
    video, poses = drive(39, keep=lambda pose: not 8.5 < pose.along_m < 25.9, name=HOSTILE)
    for file in (video, video.with_suffix(".toml")):
        shutil.copy(file, file.name)
    track = write_gpx(Path("track.gpx"), drives.fixes(poses))
    return drives.survey(Path(video.name), True, section_m=10, gps=track).result


def test_the_table_leaves_unseen_road_empty_and_gdal_finds_each_crack_in_place(surveyed, drives):
    seen, unseen, *_ = read_rows(surveyed.out)
    assert seen["video"] == f"'{HOSTILE}.mp4" and seen["mean_width_mm"] == seen["low_m"] == ""
    assert (unseen["status"], float(unseen["coverage"])) == ("not surveyed", 0)
    assert unseen["longitudinal_m"] == unseen["transverse_m"] == unseen["pattern_m2"] == ""
    assert (seen["not_surveyed_because"], unseen["not_surveyed_because"]) == ("", "no frames")
    assert (seen["recorded_at"], unseen["recorded_at"]) == ("2026-03-04T10:00:00Z", "")
    assert "<img src=x" not in Path(surveyed.out, "report.html").read_text(encoding="utf-8")
    assert float(seen["heading_deg"]) == float(unseen["heading_deg"]) == 0

    meta, _, _, columns = pyogrio.raw.read(Path(surveyed.out, "sections.geojson").absolute())
    assert meta["crs"] == "EPSG:4326" and meta["geometry_type"] == "LineString"
    assert list(columns[list(meta["fields"]).index("start_m")]) == [0, 10, 20, 30]
    cracks = Path(surveyed.out, "cracks.geojson").absolute()
    features = json.loads(cracks.read_bytes())["features"]
    assert pyogrio.read_info(cracks)["features"] == len(features) == 6
    first = min(features, key=lambda each: each["properties"]["start_m"])
    degrees = np.array(first["geometry"]["coordinates"])[:, ::-1]
    north_m, east_m = ((degrees - drives.ORIGIN_DEG) * drives.M_PER_DEGREE).T
    assert (north_m.min(), north_m.max(), east_m.mean()) == pytest.approx(
        (0.8, 4.8, -0.75), abs=0.1
    )


def test_the_intervals_add_up_to_the_sections_and_place_each_crack_by_the_metre(surveyed, drives):
    with Path(surveyed.out, "intervals.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))

    def column(name):
        return np.array([float(row[name]) for row in rows])

    assert column("longitudinal_m")[:9] == pytest.approx([0, 0, 1, 1, 1, 1, 0, 0, 0], abs=0.1)
    assert column("seen_m").sum() == pytest.approx(surveyed.surveyed_m, abs=0.02)
    assert column("transverse_m").sum() == pytest.approx(surveyed.transverse_m, abs=0.02)
    north_m = (column("latitude") - drives.ORIGIN_DEG[0]) * drives.M_PER_DEGREE[0]
    assert north_m[:-1] == pytest.approx(column("start_m")[:-1] + 0.5 - 1.2, abs=0.3)
    assert column("fixes").sum() == 4 and rows[0]["video"] == f"'{HOSTILE}.mp4"
    first = surveyed.sections[0]
    assert first.left_wheel_path_m == pytest.approx(4 + 0.625, abs=0.15)


@pytest.mark.slow
def test_the_report_opens_offline_without_errors(surveyed, open_report):
    page = open_report(Path(surveyed.out, "report.html"))
    text = page.inner_text("body")
    assert page.locator("#sections tbody tr").count() == 4
    assert "too little to judge" in page.inner_text("#legend")
    assert page.evaluate("[...document.images].filter(each => each.naturalWidth).length") == 7
    page.uncheck("#lines")
    assert page.locator(".plain").first.is_visible() and page.locator(".drawn").first.is_hidden()
    page.locator("#map").click(position=page.evaluate("viewer.map.pointOf(viewer.sections[0])"))
    assert page.inner_text("#details h3") == "0–10 m"
    page.wait_for_function("document.querySelector('#details img').naturalWidth")
    assert not page.complaints
    for words in (
        HOSTILE,
        "height_m = 2.0",
        "bundled",
        "no frames",
        "2026-03-04 10:00:03",
        "of the road was surveyed",
        "severity are not given",
        "measured on the ground",
    ):
        assert words in text


def test_it_needs_no_torch_and_keeps_earlier_results(cli, drive):
    video, _ = drive(9)
    arguments = (
        "survey",
        "--video",
        video,
        "--rig",
        video.with_suffix(".toml"),
        *QUICK,
        "--out",
        "out",
    )
    done = cli.without(("torch", "onnx", "scipy", "skimage", "matplotlib"), *arguments)
    assert "6.6 m driven" in done.stdout, done.stderr
    assert "earlier results" in cli.error(*arguments)
    assert "edgecrack[survey]" in cli.without(("jinja2",), *arguments).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--section-m", 0), "--section-m"),
        (("--frame-spacing-m", "nan"), "--frame-spacing-m"),
        (("--gps", "absent.gpx"), "absent.gpx"),
        (("--gps", "absent.gpx", "--start", "noon"), "takes a time"),
        (("--thresholds", "absent.toml"), "absent.toml"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, drive, arguments, cause):
    video, _ = drive(4)
    assert cause in cli.error(
        "survey", "--video", video, "--rig", video.with_suffix(".toml"), *arguments
    )
    assert not Path("results").exists()


def test_what_is_passed_on_does_not_name_the_user(cli, drive, drives, tmp_path, model_copy):
    home = tmp_path / "home" / "Ada Lovelace"
    home.mkdir(parents=True)
    video, poses = drive(30, name="home/Ada Lovelace/drive", stop_s=8)
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 3 // 4])
    track = write_gpx(home / "short.gpx", drives.fixes(poses)[:2])
    model, out = model_copy.rename(home / "model"), home / "out"
    inputs = ("--video", video, "--rig", video.with_suffix(".toml"), "--gps", track)
    printed = cli("survey", *inputs, "--model", model, "--out", out, *QUICK, code=1).stderr

    for name in (
        "report.html",
        "sections.csv",
        "intervals.csv",
        "sections.geojson",
        "cracks.geojson",
    ):
        text = (out / name).read_text(encoding="utf-8")
        assert "Lovelace" not in text and tmp_path.name not in text, name
    report = (out / "report.html").read_text(encoding="utf-8")
    assert "drive.mp4 is cut off" in report and "short.gpx covers" in report
    assert read_rows(out)[0]["video"] == "drive.mp4"
    warnings = json.loads((out / "summary.json").read_text())["warnings"]
    assert len(warnings) == printed.count("Warning: ") and all(w in printed for w in warnings)


@pytest.mark.slow
def test_a_4k_camera_is_shrunk_by_under_3_and_keeps_its_hairlines(cli, drives, tmp_path):
    def rows(first, end):  # At 1 mm a texel, with a crack of 2 mm along the lane.
        grain = np.random.default_rng(0).normal(130, 7, (1000, 1000)).astype(np.uint8)
        grey = np.repeat(grain[np.arange(first, end) // 4 % 1000], 4, axis=1)
        along = np.arange(first, end)
        across = (1800 + 25 * np.sin(along / 90) + 9 * np.sin(along / 23)).astype(int)
        for beside in range(2):
            grey[along - first, across + beside] = 70
        return np.dstack([grey] * 3)

    mount, poses = Mount(Size(3840, 2160), 2.0, 90, 80), drives.poses(1, 2, 0.5, 10, 0, sway=0)
    video = drives.film(tmp_path / "4k.mp4", rows, 0.001, mount, poses)
    inputs = ("--video", video, "--rig", video.with_suffix(".toml"), "--frame-spacing-m", 0.5)
    summary = cli.json("survey", *inputs, *QUICK)
    assert 2 < summary["mm_per_pixel"] < 3 * 0.874
    assert summary["longitudinal_m"] == pytest.approx(summary["surveyed_m"], rel=0.15)


def test_videos_of_one_name_are_told_apart_by_their_places():
    paths = ["/home/ada/a.mp4", "/media/usb/a.mp4", "../ada/b.mp4", "card/c.mp4"]
    assert public_names(list(map(Path, paths))) == ["a.mp4 (1)", "a.mp4 (2)", "b.mp4", "card/c.mp4"]


def test_a_video_that_is_cut_off_keeps_its_sections_and_says_so(cli, drive):
    video, _ = drive(30)
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 3 // 4])
    message = cli.error(
        "survey", "--video", video, "--rig", video.with_suffix(".toml"), "--section-m", 10, *QUICK
    )
    assert "cut off" in message and 15 < float(read_rows("results/001")[-1]["end_m"]) < 25
    assert "not complete" in Path("results/001/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_even_a_bug_leaves_the_summary_and_the_report(drive, drives, monkeypatch):
    video, _ = drive(30)
    add = drives.SectionWriter.add

    def faulty(section_writer, stretch):
        if section_writer.sections:
            raise ZeroDivisionError("a bug")
        add(section_writer, stretch)

    monkeypatch.setattr(drives.SectionWriter, "add", faulty)
    with pytest.raises(ZeroDivisionError):
        drives.survey(video, True, section_m=10)
    out = video.with_suffix("")
    summary = json.loads((out / "summary.json").read_bytes())
    assert not summary["complete"] and summary["longitudinal_m"] == pytest.approx(4, abs=0.1)
    assert "not complete" in (out / "report.html").read_text(encoding="utf-8")


def test_a_disk_that_has_no_room_for_the_report_is_told(cli, drive, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("edgecrack.surveying.survey.write_report", full)
    video, _ = drive(12, 1.0)
    rig = video.with_suffix(".toml")
    message = cli.error("survey", "--video", video, "--rig", rig, "--out", "out", *QUICK)
    assert "Writing to out failed: No space left on device" in message and "are kept" in message
    summary = json.loads(Path("out/summary.json").read_bytes())
    assert not summary["complete"] and "report.html" not in summary["files"]


@pytest.mark.slow
def test_no_report_calls_a_survey_complete_whose_summary_failed(cli, drive, monkeypatch):
    def full_once(*arguments):
        monkeypatch.setattr(results, "write_json", write_json)
        raise OSError(errno.ENOSPC, "No space left on device")

    write_json = results.write_json
    monkeypatch.setattr(results, "write_json", full_once)
    video, _ = drive(12, 1.0)
    rig = video.with_suffix(".toml")
    cli.error("survey", "--video", video, "--rig", rig, "--out", "out", *QUICK)
    summary = json.loads(Path("out/summary.json").read_bytes())
    assert not summary["complete"] and not Path("out/report.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize("end", ["SIGKILL", "SIGTERM", "a full disk"])
def test_a_survey_that_is_stopped_keeps_its_finished_sections(background, drive, drives, end):
    video, poses = drive(400, 1.5)
    track = write_gpx(Path("track.gpx"), drives.fixes(poses))
    arguments = (
        "--video",
        video,
        "--rig",
        video.with_suffix(".toml"),
        "--gps",
        track,
        "--section-m",
        10,
    )
    running = background(*arguments, *QUICK, command="survey")
    running.wait_until(lambda: Path("out/sections.csv").exists() and len(read_rows("out")) >= 2)
    if end == "a full disk":
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (8000, 8000))
        running.end(code=1)
        assert "Writing to out failed" in running.printed
    else:
        running.end(getattr(signal, end), -9 if end == "SIGKILL" else 1)
    rows = read_rows("out")
    assert 2 <= len(rows) < len(poses) * 0.14 and all(
        Path("out", r["picture"]).exists() for r in rows
    )
    assert len(json.loads(Path("out/sections.geojson").read_bytes())["features"]) >= len(rows)
    assert json.loads(Path("out/cracks.geojson").read_bytes())["type"] == "FeatureCollection"
    assert Path("out/summary.json").exists() == (end != "SIGKILL")


@pytest.mark.slow
@pytest.mark.parametrize("pitch_deg", [90, 25])
@pytest.mark.parametrize(("oracle", "tolerance"), [(True, 0.03), (False, 0.1)])
def test_a_rendered_road_gets_its_length_and_kinds(drives, tmp_path, pitch_deg, oracle, tolerance):
    road, mount = (
        Road(2, 20),
        Mount(Size(1280, 720), 2.2 if pitch_deg == 90 else 1.5, pitch_deg, 80),
    )
    rows = drives.with_true_masks(road.rows, road.mask_rows) if oracle else road.rows
    video = drives.film(
        tmp_path / "road.mp4", rows, road.texel_m, mount, drives.poses(-3, 20, 0.7, 15)
    )
    found = drives.survey(video, oracle)
    assert found.length_m == pytest.approx(drives.true_length_m(road.cracks), rel=tolerance)
    assert found.type_accuracy(road.cracks, -3) > 0.9


@pytest.mark.slow
def test_the_distance_over_real_asphalt_comes_from_the_pictures(drives, real_data, tmp_path):
    photo_road, mount = (
        drives.PhotoRoad(real_data / "CrackForest", most=24),
        Mount(Size(480, 270), 1.95, 90, 70),
    )
    poses = drives.poses(1, 10, 0.5, 10, stop_s=1)
    video = drives.film(tmp_path / "real.mp4", photo_road.rows, photo_road.texel_m, mount, poses)
    assert drives.survey(video, True).result.distance_m == pytest.approx(9, rel=0.01)


@pytest.mark.slow
def test_the_demo_finds_its_worst_road_in_the_middle(cli):
    summary = cli.json("demo", "--survey")
    worst = max(summary["sections"], key=lambda section: section["crack_m_per_100m2"])
    assert summary["complete"] and 80 <= worst["start_m"] < 120
    assert {"report.html", "cracks.geojson"} <= {
        file.name for file in Path(summary["out"]).iterdir()
    }


def test_a_card_and_two_numbers_give_each_drive_its_folder_and_its_rig(cli, drive, drives, lane):
    Path("DCIM").mkdir()
    for hour, change in enumerate([lambda _, image: image, lambda _, image: 0 * image]):
        video, _ = drive(9, started=drives.STARTED + timedelta(hours=hour), change=change)
        video.rename(f"DCIM/{hour}.mp4")
    given = "--height-m", 2, "--hfov-deg", lane.mount.hfov_deg
    printed = cli("survey", "--video", "DCIM", *given, *QUICK, "--json", code=1)
    surveyed = json.loads(printed.stdout)
    (first,), (second,) = surveyed["drives"], surveyed["failed"]
    assert first["rig"]["pitch_deg"] == pytest.approx(90, abs=1) and "yaw_deg" in first["estimated"]
    assert first["distance_m"] == pytest.approx(6.6, rel=0.02) and not surveyed["complete"]
    assert Path(second["out"]).name == "drive-02" and "pitch" in second["error"]
    assert read_rig(Path("results/001/drive-01/rig.toml")) == first["rig"]
    with pytest.raises(edgecrack.EdgecrackError, match=r"2 drives\. Call survey_drives"):
        edgecrack.survey("DCIM", height_m=2, hfov_deg=77)


@pytest.mark.slow
def test_the_rig_that_was_used_repeats_the_survey_and_never_replaces_the_users(cli, drive, lane):
    video, _ = drive(9)
    common = "--video", video, *QUICK, "--out", "out", "--overwrite"
    first = cli.json("survey", *common, "--height-m", 2, "--hfov-deg", lane.mount.hfov_deg)
    again = cli.json("survey", *common, "--rig", "out/rig.toml")
    assert (again["rig"], again["sections"]) == (first["rig"], first["sections"])
    assert "rig.toml" in again["files"] and not again["estimated"]
    Path("out/rig.toml").write_text(own := Path("out/rig.toml").read_text().replace("3.75", "3"))
    result = cli.json("survey", *common, "--height-m", 2, "--hfov-deg", 80)
    assert Path("out/rig.toml").read_text() == own and "rig.toml" not in result["files"]


@pytest.mark.slow
def test_a_warning_about_a_file_beside_the_video_names_no_folder(cli, drive, tmp_path):
    (card := tmp_path / "Jane Doe" / "my card").mkdir(parents=True)
    video, _ = drive(5)
    video.rename(card / "a.mp4")
    (card / "a.gpx").touch()
    cli("survey", "--video", card, "--rig", video.with_suffix(".toml"), *QUICK)
    page = Path("results/001/report.html").read_text(encoding="utf-8")
    assert "a.gpx is empty" in page and "Doe" not in page
