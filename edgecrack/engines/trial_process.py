"""The program that `trials` starts. It writes each result into its working folder."""

import json
import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from edgecrack.engines import EngineConfig, open_engine
from edgecrack.engines.benchmark import WARNINGS_FILE, Workload, reference_on, trial_frames, try_out
from edgecrack.engines.reference import open_onnx_reference, open_reference
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines import Engine
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_json
from edgecrack_runtime.store import StoredModel, open_model


def report(model: StoredModel, choices: Sequence[EngineConfig], workload: Workload) -> None:
    """Each result goes into a file as soon as it is known, and so outlives a crash."""
    frames = trial_frames(model, workload)
    reference = None
    with suppress(EdgecrackError):  # A damaged reference is the run's to report.
        reference = reference_on(frames, _nearest_reference(model, choices[0], workload.size))
    for choice in choices:
        trial = try_out(model, choice, workload, frames, reference).trial
        write_json(Path(f"{choice.precision}.json"), asdict(trial))


def _nearest_reference(
    model: StoredModel, choice: EngineConfig, size: int | None
) -> tuple[str, Engine] | None:
    """Torch is slow to load, so the FP32 graph stands for it: export proved them equal."""
    if opened := open_onnx_reference(model, size):
        return opened
    if model.weights_file:
        return open_reference(model, size)
    own_file = EngineConfig("onnxruntime", choice.precision)
    return str(own_file), open_engine(model, own_file, size=size)


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    printed, passed_on = logging.StreamHandler(), logging.FileHandler(WARNINGS_FILE, "w", "utf-8")
    printed.addFilter(lambda record: record.levelno < logging.WARNING)
    passed_on.setLevel(logging.WARNING)
    logging.basicConfig(format="%(message)s", handlers=[printed, passed_on])
    logging.getLogger("edgecrack_runtime").setLevel(request["log_level"])
    frame_size = request["frame_size"] and Size(*request["frame_size"])
    with suppress(KeyboardInterrupt):
        report(
            open_model(Path(request["model"])),
            [EngineConfig(*each) for each in request["choices"]],
            Workload(request["size"], frame_size),
        )
