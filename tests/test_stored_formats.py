"""What an earlier release stored must open in this one. The fixtures are never made again.

Each holds a RIFT a few channels wide, trained on rendered roads.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import edgecrack
from edgecrack_runtime.store import open_model

VERSIONS = sorted((Path(__file__).parent / "fixtures").glob("format-*"))
each_version = pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)


@each_version
@pytest.mark.parametrize(
    ("model", "engine"),
    [
        ("model", "torch"),
        ("model", "onnxruntime"),
        ("model/model.fp32.onnx", "onnxruntime"),
        ("model/model.fp16.onnx", "onnxruntime"),
        ("model/model.int8.onnx", "onnxruntime"),
    ],
)
def test_a_stored_model_draws_what_it_drew(stored, model, engine):
    expected = np.asarray(Image.open(stored / "mask.png"))
    precision = "fp32" if model == "model" else "auto"
    with edgecrack.Segmenter(stored / model, engine=engine, precision=precision) as segment:
        mask = segment(np.asarray(Image.open(stored / "road.png"))).mask
    assert (mask & expected).sum() / (mask | expected).sum() > (0.8 if "int8" in model else 0.98)


@each_version
def test_a_stored_card_is_read_whole(stored):
    written = json.loads((stored / "model/model.json").read_text(encoding="utf-8"))
    assert json.loads(open_model(stored / "model").card.to_json()).items() >= written.items()


@each_version
def test_a_stored_unfinished_run_resumes(stored, monkeypatch):
    from edgecrack import models

    narrow = open_model(stored / "model").card.architecture.settings
    monkeypatch.setitem(models.ARCHITECTURES, "rift-t", (models.Rift, narrow))
    shutil.copytree(stored / "unfinished", "run")
    result = edgecrack.train(out="run", resume=True)
    earlier, resumed = (
        Path(folder, "history.csv").read_text().splitlines() for folder in (stored / "model", "run")
    )
    assert len(resumed) == len(earlier) == result.epochs + 1
    assert all(map(str.startswith, resumed[:-1], earlier[:-1]))


@each_version
def test_a_stored_archive_resumes(stored):
    shutil.copytree(stored, ".", dirs_exist_ok=True)
    rows = Path("archive/road/frames.csv").read_bytes()
    shutil.copy("card/road.mp4", "card/later.mp4")
    settings = {"engine": "onnxruntime", "precision": "fp32", "overlay": False, "reference": False}
    result = edgecrack.run_archive("card", model="model", out="archive", resume=True, **settings)
    assert (result.skipped, result.frames, result.complete) == (1, 4, True)
    assert Path("archive/road/frames.csv").read_bytes() == rows


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 99}, "Upgrade edgecrack"),
        ({"threshold": 50}, "between 0 and 1"),
        ({"preprocessing": {"size": "512"}}, "not valid"),
    ],
)
def test_a_card_that_cannot_be_used_says_why(model_copy, change, cause):
    file = model_copy / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(edgecrack.EdgecrackError, match=cause):
        open_model(model_copy)


def test_a_card_saved_by_a_windows_editor_is_the_same_card(model_copy):
    card, file = open_model(model_copy).card, model_copy / "model.json"
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert open_model(model_copy).card == card
