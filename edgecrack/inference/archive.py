"""`edgecrack run` for many videos: each gets a results folder, and an index lists them all."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from edgecrack.engines.benchmark import Workload
from edgecrack.engines.selection import Selection, announce_run, select_engine
from edgecrack.inference.archive_index import (
    DONE,
    FORMAT_VERSION,
    ArchiveResult,
    Entry,
    Video,
    assign_entries,
    find_videos,
    read_index,
    write_index,
)
from edgecrack.inference.options import RunOptions
from edgecrack.inference.results import INDEX_FILE, Roi, check_results_folder, own_files
from edgecrack.inference.workers import DaskWorkers, LocalWorkers
from edgecrack.io import folders
from edgecrack.io.arguments import as_path, whole_number
from edgecrack.io.results import (
    UNFINISHED_FILE,
    ResultWriter,
    claim_results_folder,
    collect_warnings,
)
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.progress import progress_bar
from edgecrack_runtime.threads import defer_interrupts

log = logging.getLogger(__name__)

INDEX_EVERY_S = 5
"""Writing the index after each of ten thousand short clips would take longer than running them."""


def run_archive(
    videos: str | Path | Sequence[str | Path],
    *,
    model: str | Path = "bundled",
    engine: str = "auto",
    precision: str = "auto",
    decoder: str = "auto",
    size: int | None = None,
    roi: Roi | None = None,
    tile: bool = False,
    every: int = 1,
    duration: float | None = None,
    segment: float | None = None,
    masks: bool = False,
    overlay: bool = True,
    reference: bool = True,
    jobs: int = 1,
    scheduler: str | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> ArchiveResult:
    """Find the cracks in many videos or in folders of them, each with a results folder.

    A bad video raises nothing: read `complete`, and the `problem` of each of `videos`.
    """
    options = RunOptions(
        size=size,
        roi=roi,
        tile=tile,
        every=every,
        duration=duration,
        segment=segment,
        masks=masks,
        overlay=overlay,
        reference=reference,
        decoder=decoder,
    ).checked()
    if whole_number("--jobs", jobs) > 1 and scheduler:
        raise EdgecrackError("Give --jobs or --scheduler: a cluster has its own number of workers.")
    if resume and overwrite:
        raise EdgecrackError("Give --resume or --overwrite, not both.")
    found = find_videos([videos] if isinstance(videos, str | Path) else videos)
    stored = folders.find_model(model)
    settings = {
        "weights_sha256": stored.card.weights_sha256,
        "threshold": stored.card.threshold,
        "engine": engine,
        "precision": precision,
        **asdict(options),
        "size": stored.card.preprocessing.with_size(options.size).size,
        "multiscale": options.size is None and not options.tile,
    }
    folder = as_path("--out", out) if out is not None else _newest_archive() if resume else None
    earlier = _check_folder(folder, settings, resume, overwrite)
    if overwrite and folder and folder.exists():
        _check_replacing(folder, earlier, found)

    with (
        collect_warnings() as warnings,
        ExitStack() as holding,
        closing(DaskWorkers(scheduler) if scheduler else LocalWorkers(int(jobs))) as workers,
    ):
        # Selected once, so that all videos share an engine and precision unless one misses parity.
        model_path = stored.path.absolute()
        readable = [each.path for each in found if each.fingerprint][:1]
        select = partial(_select_on_worker, model_path, engine, precision, options.size, readable)
        announce_run(stored, selection := workers.call(select))
        replaced = (lambda _: []) if earlier else (lambda at: [*own_files(at), INDEX_FILE])
        folder = holding.enter_context(claim_results_folder(folder, replaced, overwrite))
        if not resume:
            _remove(folder, earlier)
            earlier = []
        # A video without results has no summary of its own, so only the index holds its problem.
        earlier = [e.updated_from(folder, None if e.frames else e.problem) for e in earlier]
        named = assign_entries(found, earlier, folder)
        entries = {each.folder: each for each in (*earlier, *named)}
        to_do = [each for each in named if each.status != DONE]
        if skipped := len(named) - len(to_do):
            log.info(f"{skipped} of {len(named)} videos are finished already.")

        def store() -> ArchiveResult:
            result = ArchiveResult(
                format_version=FORMAT_VERSION,
                out=str(folder),
                complete=all(entries[each.folder].status == DONE for each in named),
                model=folders.model_label(stored),
                settings=settings,
                frames=sum(each.frames for each in entries.values()),
                skipped=skipped,
                videos=list(entries.values()),
                warnings=list(warnings),
            )
            write_index(result, folder)
            return result

        shared = {
            "model": str(model_path),
            "engine": engine,
            "precision": precision,
            "start_with": selection.config,
            "options": asdict(options),
        }
        tasks = [
            {"video": e.source, "out": str(folder.absolute() / e.folder)} | shared for e in to_do
        ]
        open_entries, stored_s = dict(enumerate(to_do)), time.monotonic()
        store()
        try:
            with progress_bar("Videos", len(tasks)) as advance:
                for position, outcome in workers.run(tasks) if tasks else ():
                    entry = open_entries.pop(position).updated_from(folder, outcome.problem)
                    entries[entry.folder] = entry
                    _report(entry, outcome.warnings)
                    advance()
                    if time.monotonic() > stored_s + INDEX_EVERY_S:
                        store()
                        stored_s = time.monotonic()
        finally:
            with defer_interrupts():
                workers.close()  # First, or a video could take the space reserved for the index.
                with ResultWriter(folder).finishing():
                    entries |= {e.folder: e.updated_from(folder) for e in open_entries.values()}
                    result = store()
            if open_entries:
                log.info(f"What is finished is kept in {folder}. --resume does the rest.")
    return result


def _select_on_worker(
    model: Path, engine: str, precision: str, size: int | None, needed: Sequence[Path]
) -> Selection:
    if missing := [path for path in (model, *needed) if not path.exists()]:
        raise EdgecrackError(f"{missing[0]} does not exist. Workers need the same paths as you.")
    return select_engine(folders.find_model(model), engine, precision, Workload(size, None))


def _newest_archive() -> Path | None:
    archives = filter(read_index, reversed(folders.numbered_folders(folders.RESULTS)))
    return next(archives, None)


def _check_folder(
    folder: Path | None, settings: dict[str, Any], resume: bool, overwrite: bool
) -> list[Entry]:
    """Refuses a folder that this command must not write to. Returns its earlier entries."""
    if folder is None or (earlier := read_index(folder)) is None:
        check_results_folder(folder, None, overwrite)
        folders.check_output(folder, [INDEX_FILE], overwrite)
        return []
    if not resume and not overwrite:
        raise EdgecrackError(
            f"{folder} holds an earlier archive. Pass --resume to go on with it or --overwrite to "
            "replace it, or choose another --out."
        )
    changes = [
        f"{key} was {earlier.settings.get(key)} and is {value}"
        for key, value in settings.items()
        if earlier.settings.get(key, value) != value and key not in ("reference", "decoder")
    ]
    if resume and changes:
        raise EdgecrackError(
            f"{folder} was begun with another model or other options: {'; '.join(changes)}. "
            "Repeat the first command with --resume, or choose another --out."
        )
    return earlier.videos


def _check_replacing(folder: Path, earlier: Sequence[Entry], videos: Sequence[Video]) -> None:
    """A mistyped name, or a memory card that is not mounted, must not cost the earlier results."""
    from edgecrack_runtime.sources.video import VideoSource

    for entry in earlier:
        inside = (v.path for v in videos if v.path.is_relative_to(folder.absolute() / entry.folder))
        for source in (None, *inside):
            check_results_folder(folder / entry.folder, source, overwrite=True)
    refusals = []
    for video in videos:
        try:
            VideoSource(video.path)
        except EdgecrackError as error:
            refusals.append(error)
        else:
            return
    raise EdgecrackError(f"No video can be read, so {folder} is left as it is. {refusals[0]}")


def _remove(folder: Path, earlier: Sequence[Entry]) -> None:
    for own in (folder / entry.folder for entry in earlier):
        if own.is_dir():
            with claim_results_folder(own, own_files, overwrite=True):
                pass
            (own / UNFINISHED_FILE).unlink()
            with suppress(OSError):  # The user's own files stay, and their folder with them.
                own.rmdir()


def _report(entry: Entry, warnings: Sequence[str]) -> None:
    for warning in warnings:
        log.warning(f"{entry.name}: {warning}")
    if entry.problem:
        log.warning(entry.problem)
    else:
        log.info(f"{entry.name}: {entry.frames} frames, {entry.frames_with_cracks} with cracks.")
