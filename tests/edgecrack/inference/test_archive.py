"""`run --video` on many files."""

import csv
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import edgecrack
from edgecrack.inference.workers import LocalWorkers

QUICK = ("--engine", "onnxruntime", "--precision", "fp32", "--size", 128, "--no-reference")


def index(folder="out"):
    with Path(folder, "index.csv").open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table))


def tables(folder):
    return {path.parent.name: path.read_bytes() for path in Path(folder).glob("*/frames.csv")}


def put(source, *names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, name)


def test_each_video_gets_a_folder_and_a_bad_one_stops_no_other(cli, clip):
    put(clip, "card/=1+1.MP4", "card/Tag 2/Straße.mp4", "card/.trash/a.mp4", "card/notes.txt")
    Path("card/bad.mp4").write_text("text")
    Path("card/bad.mov").write_bytes(clip.read_bytes()[: clip.stat().st_size * 3 // 4])

    result = cli("run", "--video", "card", "--jobs", 2, "--out", "out", "--json", *QUICK, code=1)

    rows, summary = index(), json.loads(result.stdout)
    assert summary == json.loads(Path("out/summary.json").read_text()) and not summary["complete"]
    assert [(row["name"], row["folder"], row["status"]) for row in rows] == [
        ("'=1+1.MP4", "'=1+1", "done"),
        ("Tag 2/Straße.mp4", "Tag 2_Straße", "done"),
        ("bad.mov", "bad", "partial"),
        ("bad.mp4", "bad-2", "failed"),
    ]
    assert "cut off" in rows[2]["problem"] and "cannot be read" in rows[3]["problem"]
    assert "bad.mp4 cannot be read" in result.stderr
    alone = cli.json("run", "--video", clip, "--out", "alone", *QUICK)
    assert tables("out")["Tag 2_Straße"] == Path("alone/frames.csv").read_bytes()
    assert float(rows[0]["length_px"]) == pytest.approx(alone["topology"]["length_px"], abs=0.01)


def test_the_space_for_the_index_stays_reserved_until_the_videos_have_stopped(cli, monkeypatch):
    reserved, close = [], LocalWorkers.close

    def note_and_close(workers):
        reserved.append(Path("out/.unfinished").stat().st_size)
        close(workers)

    Path("bad.mp4").write_text("text")
    monkeypatch.setattr(LocalWorkers, "close", note_and_close)
    cli("run", "--video", "bad.mp4", "--resume", "--out", "out", *QUICK, code=1)
    assert reserved[0] == 256 << 10


@pytest.mark.slow
def test_a_rerun_skips_what_is_finished_and_loses_nothing(cli, clip):
    def rerun(*options, code=0):
        return cli.json("run", "--video", "card", "--out", "card/out", *QUICK, *options, code=code)

    put(clip, "card/a.mp4")
    Path("card/b.mp4").touch()
    rerun(code=1)
    written = Path("card/out/a/frames.csv").stat().st_mtime_ns
    assert "--resume" in cli.error("run", "--video", "card", "--out", "card/out")
    assert "an archive" in cli.error("run", "--video", clip, "--out", "card/out", "--overwrite")
    changed = ("--out", "card/out", "--resume", "--every", 2)
    assert "every was 1 and is 2" in cli.error("run", "--video", "card", *changed, *QUICK)

    put(clip, "card/a.mp4", "card/b.mp4")
    summary = rerun("--resume")
    assert (summary["skipped"], summary["frames"], summary["complete"]) == (1, 40, True)

    # The camera's card is used again, and so are its names.
    shutil.copy("card/out/a/overlay.mp4", "card/a.mp4")
    Path("card/b.mp4").unlink()
    assert [video["folder"] for video in rerun("--resume")["videos"]] == ["a", "b", "a-2"]
    assert Path("card/out/a/frames.csv").stat().st_mtime_ns == written

    mistyped = ("--video", "typo.mp4", "typo2.mp4", "--out", "card/out", "--overwrite")
    assert "left as it is" in cli.error("run", *mistyped) and len(tables("card/out")) == 3
    put(clip, "card/out/b/masks/label.png", "card/out/masks/label.png")
    assert "not written by" in cli.error("run", "--video", "card", *mistyped[3:])
    shutil.rmtree("card/out/b/masks")
    Path("card/out/b/notes.txt").write_text("mine")
    assert [video["folder"] for video in rerun("--overwrite")["videos"]] == ["a"]
    assert tables("card/out").keys() == {"a"} and Path("card/out/b/notes.txt").exists()
    assert Path("card/out/masks/label.png").exists()


@pytest.mark.slow
def test_a_reused_card_does_not_replace_the_rows_of_a_run_that_lost_its_power(cli, clip, long_clip):
    put(clip, "card/a.mp4")
    put(clip, "results/009/summary.json")
    Path("results/009/summary.json").write_text('{"videos": ["a.mp4"], "sections": []}')
    arguments = ("run", "--video", "card", "--resume", "--duration", 0.3, *QUICK)
    out = Path(cli.json(*arguments)["out"])
    (out / "a/summary.json").unlink()
    rows = tables(out)["a"]
    put(long_clip, "card/a.mp4")
    assert [video["folder"] for video in cli.json(*arguments)["videos"]] == ["a", "a-2"]
    assert tables(out)["a"] == rows


@pytest.mark.slow
def test_two_jobs_run_at_once_and_a_second_command_is_kept_out(background, cli, long_clip):
    put(long_clip, "card/a.mp4", "card/b.mp4")
    run = background("--video", "card", "--jobs", 2, *QUICK)
    run.wait_until(lambda: run.rows("out/a") and run.rows("out/b"))
    assert "Another command" in cli.error(
        "run", "--video", "card", "--out", "out", "--resume", *QUICK
    )
    run.end(signal.SIGTERM, code=1)
    assert [row["status"] for row in index()] == ["partial", "partial"]


@pytest.mark.slow
def test_files_are_taken_in_the_order_named_and_known_again_in_another_place(cli, clip):
    put(clip, "one/b.mp4", "one/a.mp4")
    first = cli.json("run", "--video", "one/b.mp4", "one/a.mp4", "--video", "one/b.mp4", *QUICK)
    assert [video["name"] for video in first["videos"]] == ["b.mp4", "a.mp4"]
    Path("one").rename("moved")
    again = cli("run", "--video", "moved", "--resume", *QUICK)
    assert "2 of 2 videos are finished" in again.stderr and "results/001" in again.stdout


@pytest.mark.parametrize(("by", "code"), [(signal.SIGTERM, 1), (signal.SIGKILL, -signal.SIGKILL)])
@pytest.mark.slow
def test_a_stopped_archive_leaves_nothing_running_and_resumes(
    background, cli, clip, long_clip, by, code
):
    arguments = ("--video", clip, long_clip, "--masks", "--no-overlay", "--duration", 15, *QUICK)
    run = background(*arguments)
    run.wait_for_rows(10, "out/long")
    children = psutil.Process(run.process.pid).children(recursive=True)
    run.end(by, code)
    while any(map(is_at_work, children)):
        time.sleep(0.05)
    assert children and len(run.rows("out/long")) < 450
    if by == signal.SIGTERM:
        assert [row["status"] for row in index()] == ["done", "partial"]

    summary = cli.json("run", *arguments, "--out", "out", "--resume")
    assert (summary["skipped"], summary["frames"]) == (1, 470)


def is_at_work(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_a_video_that_crashes_its_process_stops_no_other(background, clip, long_clip):
    run = background("--video", long_clip, clip, *QUICK)
    run.wait_for_rows(5, "out/long")
    psutil.Process(run.process.pid).children()[0].kill()
    run.end(code=1)
    crashed, sound = index()
    assert "crashed" in crashed["problem"] and sound["status"] == "done"


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, on loopback."""
    file, processes = tmp_path / "scheduler.json", []

    def start(program, *options):
        quiet = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        command = [sys.executable, "-m", "dask", program, "--scheduler-file", file, *quiet]
        processes.append(subprocess.Popen([*command, *options], cwd=tmp_path))

    start("scheduler", "--port", "0")
    for _ in range(2):
        start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path)
    while not (file.exists() and file.read_text().endswith("}")):
        assert processes[0].poll() is None
        time.sleep(0.05)
    yield json.loads(file.read_text())["address"], processes
    for process in processes:
        process.kill()
        process.wait()


def test_a_cluster_gives_the_rows_of_one_process_even_if_a_worker_is_killed(
    background, cli, cluster, clip, long_clip
):
    address, (_, *workers) = cluster
    put(clip, "card/a.mp4", "card/z.mp4")
    put(long_clip, "card/long.mp4")
    arguments = ("--video", "card", "--duration", 12, *QUICK)
    run = background(*arguments, "--scheduler", address)
    run.wait_for_rows(10, "out/long")
    (busy,) = [
        worker
        for worker in workers
        if any("long.mp4" in "".join(c.cmdline()) for c in psutil.Process(worker.pid).children())
    ]
    busy.kill()
    assert len(run.rows("out/long")) < 360
    run.end()

    cli("run", *arguments, "--out", "here")
    assert tables("out") == tables("here") and len(tables("out")) == 3
    assert [row["frames"] for row in index()] == ["20", "360", "20"]


def test_what_cannot_be_an_archive_is_one_message(cli, clip):
    Path("empty").mkdir()
    assert "holds no videos" in cli.error("run", "--video", "empty")
    assert "cannot be reached" in cli.error("run", "--video", clip, "--scheduler", "no://scheme")
    assert "not both" in cli.error("run", "--video", clip, "--resume", "--overwrite")
    missing = cli.without(("distributed",), "run", "--video", clip, "--scheduler", "x")
    assert 'pip install "edgecrack[cluster]"' in missing.stderr
    cli("run", "--images", "empty", "--jobs", 2, code=2)
    with pytest.raises(edgecrack.EdgecrackError, match="run_archive"):
        edgecrack.run([clip, clip])
    assert not Path("results").exists()


def test_an_index_cannot_send_overwrite_outside_its_folder(cli, clip):
    put(clip, "out/summary.json", "other/frames.csv")
    stored = {"format_version": 1, "videos": [{"name": "a.mp4", "folder": "../other"}]}
    Path("out/summary.json").write_text(json.dumps(stored))
    assert "damaged" in cli.error("run", "--video", "x", "y", "--out", "out", "--overwrite")
    assert Path("other/frames.csv").exists()
