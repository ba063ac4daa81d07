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
TRAINING_SIDE = 384
"""Ultralytics scales an image's shorter side to this, so DeepCrack's keep their size."""
THRESHOLDS = [step / 20 for step in range(1, 20)]
BITS = (32, 16, 8)
BATCHES = (1, 4)


def open_yolo(model: Path | str) -> Any:
    """With nothing downloaded, installed or reported."""
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
    modules: dict[str, Any] = sys.modules
    modules["openvino_telemetry"] = None
    from ultralytics import YOLO

    return YOLO(model, task="semantic")


def train(folder: Path, minutes: float) -> None:
    """On `images/` and `masks/`, each with `train/` and `val/`. Then draws `images/test`."""
    data = folder / "data.yaml"
    parts = {"train": "images/train", "val": "images/val", "masks_dir": "masks"}
    data.write_text(json.dumps({"path": str(folder), **parts, "names": ["crack"]}), "utf-8")
    # Its default of one step for 64 images would leave a short run a few hundred steps.
    steps = {"batch": 4, "nbs": 4, "warmup_epochs": 1}
    open_yolo("yolo26n-sem.yaml").train(
        data=data,
        time=minutes / 60,
        imgsz=TRAINING_SIDE,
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
    _draw_test(open_yolo(weights).model.float().eval(), folder)
    for bits, batch in product(BITS, BATCHES):
        made = open_yolo(weights).export(
            format="openvino", imgsz=INPUT_SIZE, quantize=bits, batch=batch, data=data
        )
        Path(made).rename(folder / f"{bits}-bit_batch-{batch}_openvino_model")


def _draw_test(network: Any, folder: Path) -> None:
    """In FP32, and like our models at the threshold with the best F1 on the validation images."""
    import cv2
    import numpy as np
    import torch

    def probabilities(part: str) -> dict[str, Any]:
        found = {}
        for file in sorted((folder / "images" / part).iterdir()):
            image = torch.from_numpy(np.array(cv2.imread(str(file)))).flip(2).permute(2, 0, 1)
            with torch.no_grad():
                coarse = network(image[None] / 255)
            logits = torch.nn.functional.interpolate(coarse, image.shape[1:], mode="bilinear")
            found[file.stem] = logits.sigmoid().numpy()[0, 0]
        return found

    val = probabilities("val")
    labels = [cv2.imread(str(folder / "masks" / "val" / f"{stem}.png"), 0) for stem in val]
    truth = np.concatenate([np.array(label).ravel() for label in labels]) > 0
    chance = np.concatenate([each.ravel() for each in val.values()])
    threshold = max(
        THRESHOLDS, key=lambda t: ((chance > t) & truth).sum() / ((chance > t).sum() + truth.sum())
    )
    for stem, each in probabilities("test").items():
        file = folder / "drawn-test" / f"{stem}_pre.png"
        cv2.imwrite(str(file), 255 * (each > threshold).astype(np.uint8))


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
