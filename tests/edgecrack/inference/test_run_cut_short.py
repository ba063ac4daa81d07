"""However a run ends, what it did can be read."""

import json
import os
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

import av
import pytest
from PIL import Image

QUICK = ("--engine", "onnxruntime", "--precision", "fp32", "--size", 128)


def overlay_times():
    with av.open("out/overlay.mp4") as overlay:
        packets = [packet for packet in overlay.demux(video=0)]  # noqa: C416
        assert not any(packet.is_corrupt for packet in packets)
        return [frame.time for packet in packets for frame in packet.decode()]


def assert_readable(run):
    rows = run.rows()
    assert Path("out/frames.csv").read_bytes().endswith(b"\r\n")
    assert [int(row["frame"]) for row in rows] == list(range(len(rows)))
    assert all(row["loops"].isdigit() for row in rows)
    return rows


def test_after_sigkill_the_table_is_whole_and_the_overlay_plays(background, cli, long_clip):
    Path("temporary").mkdir()
    run = background(
        *("--video", long_clip, "--masks", *QUICK),
        set_up=lambda: os.putenv("TMPDIR", str(Path("temporary").absolute())),
    )
    run.wait_for_rows(100)
    run.end(signal.SIGKILL, -signal.SIGKILL)
    last_s = float(assert_readable(run)[-1]["time_s"])
    assert last_s - 2 <= overlay_times()[-1] and last_s < 49
    assert not Path("out/summary.json").exists()
    assert not [path for path in Path("temporary").rglob("*") if path.stat().st_size > 10_000]

    again = ("--duration", 0.1, "--no-reference", "--out", "out", "--overwrite")
    cli("run", "--video", long_clip, *again, *QUICK)
    assert sorted(os.listdir("out")) == ["frames.csv", "overlay.mp4", "summary.json"]  # noqa: PTH208


@pytest.mark.parametrize("by", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_after_a_request_to_stop_the_summary_says_so(background, long_clip, by):
    run = background("--video", long_clip, *QUICK)
    run.wait_for_rows(10)
    run.end(by, code=1)
    assert not run.summary["complete"] and "SIGTERM" in run.summary["cut_short_by"]
    assert len(assert_readable(run)) == len(overlay_times()) == run.summary["frames"] < 1500
    assert "are kept in out" in run.printed


@pytest.mark.parametrize("options", [(), ("--no-overlay",)], ids=["overlay", "table"])
def test_a_write_that_fails_half_way_leaves_whole_files(background, long_clip, options):
    """The system refuses to let a file grow, as on a full disk, in the middle of a write."""
    run = background("--video", long_clip, "--no-reference", *options, *QUICK)
    run.wait_for_rows(70)
    grows = Path("out/frames.csv" if options else "out/overlay.mp4")
    room = grows.stat().st_size + 4321
    resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE, (room, room))
    run.end(code=1)
    rows = assert_readable(run)
    assert f"failed: File too large.\nThe results for {len(rows)} frames" in run.printed
    assert run.summary["frames"] == len(rows) and "failed" in run.summary["cut_short_by"]
    assert options or overlay_times()[-1] >= float(rows[-1]["time_s"]) - 2


def test_even_a_bug_leaves_a_summary_and_the_room_that_was_held_for_it(clip, monkeypatch):
    import edgecrack
    from edgecrack.io import results
    from edgecrack_runtime.sinks.table import TableSink

    held, write_json = [], results.write_json

    def note_room(*arguments):
        held.append(Path("out/.unfinished").stat().st_size)

    monkeypatch.setattr(TableSink, "write", lambda *_: (note_room(), 1 / 0))
    monkeypatch.setattr(results, "write_json", lambda *given: (note_room(), write_json(*given)))
    with pytest.raises(ZeroDivisionError):
        edgecrack.run(clip, engine="onnxruntime", precision="fp32", size=128, out="out")
    assert "ZeroDivision" in json.loads(Path("out/summary.json").read_text())["cut_short_by"]
    assert held[:2] == [256 << 10, 0] and not Path("out/.unfinished").exists()


def test_the_overlay_is_closed_when_the_calling_program_exits(clip, monkeypatch):
    """As when its handler for SIGTERM calls `sys.exit`."""
    import edgecrack
    from edgecrack_runtime.sinks.table import TableSink

    monkeypatch.setattr(TableSink, "write", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        edgecrack.run(clip, engine="onnxruntime", precision="fp32", size=128, out="out")
    assert len(overlay_times()) == 1


def test_a_mask_that_does_not_fit_is_not_left_torn(cli, clip, monkeypatch):
    write = Path.write_bytes

    def until_full(path, content):
        write(path, content[:50] if path.name == "000007.png" else content)
        if path.name == "000007.png":
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", until_full)
    message = cli.error("run", "--video", clip, "--masks", "--no-reference", "--out", "out", *QUICK)
    assert "No space left" in message and "7 frames are kept" in message
    assert [Image.open(mask).load() is None for mask in Path("out/masks").iterdir()] == [False] * 7


def test_a_full_temporary_folder_costs_only_the_comparison(cli, clip, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: Path("/dev/full").open("wb"))  # noqa: SIM115
    result = cli("run", "--video", clip, "--json", *QUICK)
    summary = json.loads(result.stdout)
    assert (summary["complete"], summary["frames"], summary["parity"]) == (True, 20, None)
    assert "TMPDIR" in result.stderr


def test_growing_files_are_sent_to_the_disk_while_the_run_goes_on(cli, clip, monkeypatch):
    from edgecrack_runtime import files
    from edgecrack_runtime.sinks import table

    synced, write = set(), table.TableSink.write

    def write_then_wait(sink, result):
        write(sink, result)
        deadline_s = time.monotonic() + 30
        while not synced >= {path.stat().st_ino for path in Path("out").glob("[fo]*")}:
            assert time.monotonic() < deadline_s
            time.sleep(0.01)

    monkeypatch.setattr(files, "SYNC_S", 0.01)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(table.TableSink, "write", write_then_wait)
    summary = cli.json("run", "--video", clip, "--no-reference", "--out", "out", *QUICK)
    assert summary["files"] == ["summary.json", "frames.csv", "overlay.mp4"]
