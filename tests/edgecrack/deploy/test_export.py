import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from edgecrack.engines import selection
from edgecrack.io.folders import BUNDLED
from edgecrack.synthetic import render_road
from edgecrack_calibration import search
from edgecrack_export.lint import count_fusion
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.store import open_model, write_card


@pytest.fixture
def fp32_only(model_copy):
    """At a small size, to be quick."""
    card = open_model(model_copy).card
    exports = {"fp32": card.exports["fp32"]}
    write_card(
        model_copy, replace(card, preprocessing=card.preprocessing.with_size(256), exports=exports)
    )
    for precision in ("fp16", "int8"):
        (model_copy / f"model.{precision}.onnx").unlink()
    return model_copy


def save_images(folder, images):
    Path(folder).mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image).save(f"{folder}/{index:02}.png")
    return folder


@pytest.fixture
def footage():
    return save_images("footage", [render_road(n, Size(256, 160))[0] for n in range(24)])


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_export_adds_files_that_carry_their_card_and_ends_with_a_table(cli, fp32_only, footage):
    fp32_before = (fp32_only / "model.fp32.onnx").read_bytes()
    arguments = ("export", "--model", fp32_only, "--int8")

    printed = cli(*arguments, "--calibration", footage).stdout
    table = printed.split("\n\n")[-1].splitlines()

    assert table[0].split()[:5] == ["Precision", "Engine", "MB", "ms", "IoU"]
    assert {line.split()[0] for line in table[1:]} >= {"fp32", "fp16", "int8"}
    assert (fp32_only / "model.fp32.onnx").read_bytes() == fp32_before
    folder = open_model(fp32_only)
    fusion = count_fusion(onnx.load_from_string(folder.read_onnx("int8")))
    assert f"run in INT8, and {fusion.int8_to_int8} of those end in INT8" in printed
    for precision in ("fp16", "int8"):
        alone = open_model(Path(shutil.copy(folder.onnx_files[precision], "alone.onnx")))
        record = alone.card.exports[precision]
        assert record == replace(folder.card.exports[precision], sha256=None)
        assert (record.parity.passed, record.parity.frames) == (True, 8)
        assert alone.card.threshold == folder.card.threshold

    before = contents(fp32_only)
    assert "--overwrite" in cli.error(*arguments, "--calibration", footage)
    assert contents(fp32_only) == before


@pytest.mark.slow
def test_a_damaged_int8_model_fails_the_gate_and_auto_avoids_it(
    cli, fp32_only, footage, monkeypatch
):
    monkeypatch.setattr(search, "measure_ranges", lambda _, names, *__: dict.fromkeys(names, 0.05))
    monkeypatch.setattr(search, "MAX_FLOAT_SHARE", 0.05)

    result = cli.json("export", "--model", fp32_only, "--int8", "--calibration", footage, code=3)

    passed = {precision: file["parity"]["passed"] for precision, file in result["files"].items()}
    assert passed == {"fp32": True, "fp16": True, "int8": False}
    run = ("run", "--model", fp32_only, "--images", footage, "--no-overlay")
    int8_first = {"fp32": 0, "fp16": 0, "bf16": 0, "int8": -1}
    monkeypatch.setattr(
        selection, "fastest", lambda t: min(t, key=lambda c: int8_first[c[1]], default=None)
    )
    assert cli.json(*run)["precision"] != "int8"
    named = cli(*run, "--precision", "int8", "--json")
    assert json.loads(named.stdout)["parity"]["passed"] is False
    assert "misses its parity budget" in named.stderr


def test_black_and_crack_free_footage_is_refused_with_the_reason(cli, fp32_only):
    noise = np.random.default_rng(0).integers(0, 9, (6, 160, 256, 3), np.uint8)
    uncracked = [render_road(n, Size(256, 160), cracked=False)[0] for n in range(6)]
    before = contents(fp32_only)
    for reason, images in (("black", noise), ("crack-free", uncracked)):
        folder = save_images(f"set{len(reason)}", images)
        arguments = ("export", "--model", fp32_only, "--int8", "--calibration", folder)
        assert reason in cli.error(*arguments)
    assert "black" in cli.error("export", "--model", fp32_only, "--calibration", "set5")
    assert contents(fp32_only) == before


@pytest.mark.slow
def test_a_device_without_torch_quantizes_one_fp32_file_on_its_own_video(cli, clip):
    shutil.copy(BUNDLED / "model.fp32.onnx", "copied.onnx")
    arguments = ("export", "--model", "copied.onnx", "--int8", "--calibration", clip, "--json")
    done = cli.without(("torch", "safetensors", "onnxscript"), *arguments)
    assert done.returncode == 0, done.stderr
    int8 = json.loads(done.stdout)["files"]["int8"]
    assert int8["parity"]["reference"] == "onnxruntime fp32"
    assert int8["fusion"]["convolutions"] == 31
    assert set(open_model(Path("runs/001")).onnx_files) == {"fp32", "fp16", "int8"}


@pytest.mark.slow
def test_exporting_the_bundled_model_makes_a_new_whole_folder(cli, footage):
    before = contents(BUNDLED)
    result = cli.json("export", "--calibration", footage)
    assert (result["source"], result["model"]) == ("bundled", "runs/001")
    assert set(contents("runs/001")) == {"model.json", "weights.safetensors", "model.fp32.onnx"}
    assert not Path("runs/latest").exists()
    assert "earlier results" in cli.error("export", "--out", "runs/001")
    assert "installed package" in cli.error("export", "--out", BUNDLED, "--overwrite")
    assert contents(BUNDLED) == before


def test_int8_asks_for_footage_when_the_training_images_are_gone(cli, fp32_only):
    plan = {"format_version": 1, "settings": {}, "data": ["moved"], "crack_values": None}
    (fp32_only / "training.json").write_text(json.dumps(plan))
    assert "--calibration" in cli.error("export", "--model", fp32_only, "--int8")
