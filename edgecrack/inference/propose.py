"""`edgecrack data propose`: choose the frames most worth labelling, and draft their labels.

The footage is read twice: once to choose, and once for the chosen frames, so that none is held.
"""

import copy
import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from edgecrack.data.proposals.folder import (
    CVAT_ARCHIVE,
    IMAGES,
    MAX_JPEG_SIDE,
    RESULT_NAMES,
    ProposalWriter,
    proposed_images,
    replaceable_names,
)
from edgecrack.data.proposals.outlines import outline_cracks
from edgecrack.data.proposals.selection import Candidate, FrameSelector
from edgecrack.data.provenance import read_provenance
from edgecrack.engines import BACKENDS, available_configs, open_engine
from edgecrack.engines.benchmark import Workload
from edgecrack.engines.selection import Selection, announce_run, select_engine
from edgecrack.inference.options import file_path
from edgecrack.io import folders
from edgecrack.io.arguments import as_optional_path, as_path, whole_number
from edgecrack.io.results import ResultWriter, claim_results_folder, collect_warnings
from edgecrack_runtime.arrays import Floats, image_size
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import Engine, NotFiniteError
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import resize_bilinear, resize_mask
from edgecrack_runtime.progress import track
from edgecrack_runtime.sources import Frame
from edgecrack_runtime.sources.images import ImageSource, read_image
from edgecrack_runtime.sources.video import VideoSource
from edgecrack_runtime.store import StoredModel
from edgecrack_runtime.threads import Prefetcher, defer_interrupts
from edgecrack_runtime.view import make_view
from edgecrack_runtime.yuv import Picture

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
DEFAULT_COUNT, MAX_COUNT = 50, 1000
EXAMINED_PER_S = 2
MIN_EXAMINED_PER_PROPOSED = 10
"""A short video is examined more densely, until there are this many frames to choose each from."""
_PROBLEMS_SHOWN = 5
_ELSEWHERE = -(10**9)
"""The index of a frame from other footage, which is no neighbour of any in this one."""


@dataclass(frozen=True)
class ProposedFrame:
    image: str
    """The path in the results folder."""
    source_name: str
    """The photograph's file name, or the video frame's six-digit number."""
    frame: int
    time_s: float | None
    uncertainty: float
    polygons: int
    sha256: str


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """The content of `summary.json`."""

    format_version: int = FORMAT_VERSION
    source: str
    out: str
    model: str
    engine: str
    precision: str
    count: int
    examined: int
    skipped: dict[str, int]
    frames: list[ProposedFrame]
    kept: list[str]
    """The images of earlier proposals that `--overwrite` left in place."""
    complete: bool = False
    cut_short_by: str | None = None
    warnings: list[str] = field(default_factory=list)


def propose_labels(
    video: str | Path | None = None,
    *,
    images: str | Path | None = None,
    count: int = DEFAULT_COUNT,
    model: str | Path = "bundled",
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Proposal:
    """Write the frames most worth labelling, with the model's masks, for LabelMe and CVAT.

    `overwrite` replaces only those frames of an earlier proposal that nobody has touched. The new
    frames are chosen to differ from the ones that stay.
    """
    if (count := whole_number("--count", count)) > MAX_COUNT:
        raise EdgecrackError(f"--count is {count:,}, over the limit of {MAX_COUNT:,}.")
    folder = as_optional_path("--out", out)
    with collect_warnings() as warnings:
        source = _open_source(video, images, count)
        earlier = _frames_that_stay(folder, Path(source.label), overwrite) if folder else []
        stored = folders.find_model(model)
        announce_run(stored, selection := _exact_engine(stored))
        with open_engine(stored, selection.config, streaming=False) as engine:
            if source.frame_size:
                make_view(stored.card, None).prepare(engine, source.frame_size, source.yuv)
            predict = partial(_probabilities, engine, stored.card)
            selector = FrameSelector(stored.card, predict, count)
            chosen = _choose_frames(source, selector, earlier, count)
            with claim_results_folder(folder, replaceable_names, overwrite) as folder:
                kept = [f"{IMAGES}/{image.name}" for image in proposed_images(folder)]
                writer, frames = ResultWriter(folder, warnings), list[ProposedFrame]()
                with writer.recording_errors():
                    _write_frames(source, chosen, predict, stored.card, writer=writer, done=frames)
                summary = Proposal(
                    source=source.label,
                    out=str(folder),
                    model=folders.model_label(stored),
                    engine=selection.config.engine,
                    precision=selection.config.precision,
                    count=count,
                    examined=selector.examined,
                    skipped=selector.skipped,
                    frames=frames,
                    kept=kept,
                )
                with writer.finishing():
                    summary = writer.write_summary(summary)
    writer.raise_error(f"{len(frames)} frames are kept in {folder}." if frames else None)
    return summary


def _open_source(
    video: str | Path | None, images: str | Path | None, count: int
) -> VideoSource | ImageSource:
    given = video if images is None else images
    if given is None or None not in (video, images):
        raise EdgecrackError("Name one source: a video, or images.")
    as_path("--video" if images is None else "--images", given)
    if images is not None:
        return ImageSource(file_path(images))
    whole = VideoSource(path := file_path(given))
    rate = float(whole.rate)
    frames = whole.expected_frames or whole.duration_s * rate or np.inf
    every = min(rate / EXAMINED_PER_S, frames / (MIN_EXAMINED_PER_PROPOSED * count))
    return VideoSource(path, int(every)) if every >= 2 else whole


def _source_name(source: VideoSource | ImageSource) -> str:
    return Path(source.label).absolute().name


def _frames_that_stay(folder: Path, source: Path, overwrite: bool) -> list[Path]:
    """Refuses a folder that cannot take the results, before the footage is read."""
    footage = source.resolve()
    written = (folder.resolve() / name for name in RESULT_NAMES)
    folders.check_output(folder, (), overwrite)
    if footage == folder.resolve() or any(map(footage.is_relative_to, written)):
        raise EdgecrackError(f"{folder} holds the footage. Choose another --out.")
    if not overwrite and (folder / CVAT_ARCHIVE).exists():
        raise EdgecrackError(
            f"{folder} holds an earlier proposal. Choose another --out, or pass --overwrite to add "
            "to it. That replaces only the frames that nobody has touched."
        )
    folders.check_output(folder, RESULT_NAMES, overwrite)
    replaced = {folder / name for name in replaceable_names(folder)}
    return [image for image in proposed_images(folder) if image not in replaced]


def _exact_engine(model: StoredModel) -> Selection:
    """Not the fastest engine, as in `run`: timings vary, and the chosen frames would with them."""
    configs = [c for c in available_configs(model) if not BACKENDS[c.engine].builds_for_frame_size]
    engine, precision = configs[0] if configs else ("auto", "auto")
    return select_engine(model, engine, precision, Workload())


def _probabilities(engine: Engine, card: Card, picture: Picture) -> Floats:
    """At the size of the mask that `run` thresholds."""
    if multiscale := make_view(card, None).multiscale_for(image_size(picture)):
        return multiscale.probabilities(engine, picture)
    logits = engine.logits(image := card.preprocessing.apply(picture))
    if not np.isfinite(logits).all():
        raise NotFiniteError
    return np.asarray((np.tanh(resize_bilinear(logits, image_size(image)) / 2) + 1) / 2, np.float32)


def _choose_frames(
    source: VideoSource | ImageSource, selector: FrameSelector, earlier: Sequence[Path], count: int
) -> list[Candidate]:
    for path in track(earlier, "Reading the frames that stay"):
        origin = read_provenance(path)
        index = origin.frame if origin and origin.source == _source_name(source) else _ELSEWHERE
        with suppress(EdgecrackError):  # `data check` reports it.
            selector.avoid(Frame(index, path.name, path.stem, None, read_image(path)))
    with source, Prefetcher(_readable_frames(source), "decode") as frames:
        for frame in track(frames, "Examining frames", source.expected_frames or 0):
            if max(frame.size) > MAX_JPEG_SIDE:
                raise EdgecrackError(
                    f"{frame.name} has a side over JPEG's limit of {MAX_JPEG_SIDE:,} pixels. "
                    "Cut it into pieces."
                )
            selector.add(frame)
    if len(chosen := selector.select()) < count:
        blank, blurred = selector.skipped["blank"], selector.skipped["blurred"]
        others = {
            "blank": blank,
            "blurred": blurred,
            "near-copies of other frames": selector.examined - len(chosen) - blank - blurred,
        }
        reasons = ", ".join(f"{number} {reason}" for reason, number in others.items() if number)
        found = f"{source.label} has {len(chosen) or 'no'} frame{'s' * (len(chosen) != 1)}"
        why = f" Left out: {reasons}." if reasons else ""
        if not chosen:
            raise EdgecrackError(f"{found} worth labelling.{why} Use other footage.")
        log.warning(f"{found} worth labelling, not {count}.{why}")
    return chosen


def _readable_frames(source: VideoSource | ImageSource) -> Generator[Frame, None, None]:
    """A video that was cut off, or one bad photograph, leaves the other frames as good as ever."""
    try:
        yield from source
    except EdgecrackError as error:
        problems = str(error).splitlines()
        for problem in problems[:_PROBLEMS_SHOWN]:
            log.warning(problem)
        if (more := len(problems) - _PROBLEMS_SHOWN) > 0:
            log.warning(f"{more} more images cannot be read.")


def _read_again(
    source: VideoSource | ImageSource, chosen: Sequence[Candidate]
) -> Generator[Frame, None, None]:
    wanted = {each.index for each in chosen}
    if isinstance(source, ImageSource):
        # A copy, because the bit depth of an image may be known only from the whole folder.
        some = copy.copy(source)
        some.paths = [source.paths[each.index] for each in chosen]
        yield from some
        return
    with source:
        yield from (frame for frame in source if frame.index in wanted)


def _write_frames(
    source: VideoSource | ImageSource,
    chosen: Sequence[Candidate],
    predict: Callable[[Picture], Floats],
    card: Card,
    *,
    writer: ResultWriter,
    done: list[ProposedFrame],
) -> None:
    """Adds each frame to `done` as it is written, so that a summary can list them after Ctrl-C."""
    dataset = ProposalWriter(writer.folder, _source_name(source))
    writer.files.callback(dataset.close)
    prefix = f"{source.path.stem}-" if isinstance(source, VideoSource) else ""
    with closing(_read_again(source, chosen)) as frames:
        for candidate, frame in zip(track(chosen, "Writing frames"), frames, strict=False):
            small = predict(frame.picture) > card.threshold
            scale = max(1.0, max(frame.size) / max(small.shape))
            polygons = outline_cracks(resize_mask(small, frame.size), scale)
            with defer_interrupts():
                written = dataset.add(
                    prefix + frame.stem, candidate.index, image=frame.image, polygons=polygons
                )
                done.append(
                    ProposedFrame(
                        image=f"{IMAGES}/{written.name}",
                        source_name=frame.name,
                        frame=candidate.index,
                        time_s=None if frame.time_s is None else round(float(frame.time_s), 3),
                        uncertainty=round(candidate.uncertainty, 6),
                        polygons=len(polygons),
                        sha256=written.sha256,
                    )
                )
