"""The peer that edgecrack is compared with: Ultralytics YOLO26n-sem on OpenVINO.

Ultralytics is under the AGPL, so it is installed in an environment of its own:

    python -m venv peer-env && peer-env/bin/pip install ultralytics openvino nncf

That environment has no edgecrack, so this file is a plain script that imports none of it. Run it
with `-I`, or clip.py in this folder would hide a package of the same name:

    peer-env/bin/python -I tools/benchmarks/peer.py --help

`tools.benchmarks.frontier` calls `train`, and `tools.benchmarks.speed` calls `stream`.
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
    """Open a model, with downloads, automatic installs and telemetry turned off."""
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
    modules: dict[str, Any] = sys.modules
    modules["openvino_telemetry"] = None
    from ultralytics import YOLO

    return YOLO(model, task="semantic")


def train(folder: Path, minutes: float) -> None:
    """Train on images/ and masks/, predict images/test, and export each variant to OpenVINO."""
    data = folder / "data.yaml"
    parts = {"train": "images/train", "val": "images/val", "masks_dir": "masks"}
    data.write_text(json.dumps({"path": str(folder), **parts, "names": ["crack"]}), "utf-8")
    # By default it steps once per 64 images, which would give a short run only a few hundred steps.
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
    _predict_test_set(open_yolo(weights).model.float().eval(), folder)
    for bits, batch in product(BITS, BATCHES):
        exported = open_yolo(weights).export(
            format="openvino", imgsz=INPUT_SIZE, quantize=bits, batch=batch, data=data
        )
        Path(exported).rename(folder / f"{bits}-bit_batch-{batch}_openvino_model")


def _predict_test_set(network: Any, folder: Path) -> None:
    """Predict in FP32. As for our models, the threshold is the best one on validation images."""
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
    predicted = np.concatenate([each.ravel() for each in val.values()])
    threshold = max(
        THRESHOLDS,
        key=lambda t: ((predicted > t) & truth).sum() / ((predicted > t).sum() + truth.sum()),
    )
    for stem, each in probabilities("test").items():
        file = folder / "drawn-test" / f"{stem}_pre.png"
        cv2.imwrite(str(file), 255 * (each > threshold).astype(np.uint8))


def stream(model: Path, video: Path) -> None:
    """Print an empty line at the first mask, and at the end the FPS after the first batch."""
    batch = int(model.name.split("_")[1].removeprefix("batch-"))
    times_s: list[float] = []
    for _ in open_yolo(model)(video, stream=True, imgsz=INPUT_SIZE, batch=batch, verbose=False):
        if not times_s:
            print(flush=True)
        times_s.append(time.perf_counter())
    print(json.dumps({"fps": (len(times_s) - batch) / (times_s[-1] - times_s[batch - 1])}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for function in (train, stream):
        command = commands.add_parser(function.__name__, help=function.__doc__)
        command.set_defaults(function=function)
        for name, kind in function.__annotations__.items():
            if name != "return":
                command.add_argument(name, type=kind)
    arguments = vars(parser.parse_args())
    arguments.pop("function")(**arguments)
