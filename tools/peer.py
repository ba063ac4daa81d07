"""The fastest peer that we found: Ultralytics YOLO26n-sem on OpenVINO.

Ultralytics is under the AGPL, so it lives in an environment of its own, whose Python runs this:

    python -m venv peer-env && peer-env/bin/pip install ultralytics openvino nncf

`tools/frontier.py` calls `train`, and `tools/benchmark.py` calls `stream`.
"""

import argparse
import json
import os
import sys
import time
from itertools import product
from pathlib import Path
from typing import Any

INPUT_SIZE = [384, 672]
PHOTO_SIDE = 544
BITS = (32, 16, 8)
BATCHES = (1, 4)


def open_yolo(model: Path | str) -> Any:
    """With nothing downloaded, installed or reported."""
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
    modules: dict[str, Any] = sys.modules
    modules["openvino_telemetry"] = None
    from ultralytics import YOLO

    return YOLO(model, task="semantic")


def train(folder: Path, minutes: float, crop: int) -> None:
    """On `images/` and `masks/`, each with `train/` and `val/`. Then draws `images/test`."""
    import cv2

    data = folder / "data.yaml"
    parts = {"train": "images/train", "val": "images/val", "masks_dir": "masks"}
    data.write_text(json.dumps({"path": str(folder), **parts, "names": ["crack"]}), "utf-8")
    # Its default of one step for 64 images would leave a short run a few hundred steps.
    steps = {"batch": 4, "nbs": 4, "warmup_epochs": 1}
    open_yolo("yolo26n-sem.yaml").train(
        data=data,
        time=minutes / 60,
        imgsz=crop,
        pretrained=False,
        plots=False,
        amp=False,
        cache=True,
        project=folder,
        name="run",
        exist_ok=True,
        **steps,
    )
    weights = folder / "run" / "weights" / "best.pt"
    for part in ("val", "test"):
        for result in open_yolo(weights)(folder / "images" / part, imgsz=PHOTO_SIDE, stream=True):
            file = folder / f"drawn-{part}" / f"{Path(result.path).stem}_pre.png"
            cv2.imwrite(str(file), 255 * result.semantic_mask.data.numpy())
    for bits, batch in product(BITS, BATCHES):
        made = open_yolo(weights).export(
            format="openvino", imgsz=INPUT_SIZE, quantize=bits, batch=batch, data=data
        )
        Path(made).rename(folder / f"{bits}-bit_batch-{batch}_openvino_model")


def stream(model: Path, video: Path) -> None:
    """Prints a line at the first mask, and then the rate of all the later batches."""
    batch = int(model.name.split("_")[1].removeprefix("batch-"))
    times_s: list[float] = []
    for _ in open_yolo(model)(video, stream=True, imgsz=INPUT_SIZE, batch=batch, verbose=False):
        if not times_s:
            print(flush=True)
        times_s.append(time.perf_counter())
    print(json.dumps({"fps": (len(times_s) - batch) / (times_s[-1] - times_s[batch - 1])}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for function in (train, stream):
        command = commands.add_parser(function.__name__, help=function.__doc__)
        command.set_defaults(function=function)
        for name, kind in function.__annotations__.items():
            if name != "return":
                command.add_argument(name, type=kind)
    arguments = vars(parser.parse_args())
    arguments.pop("function")(**arguments)
