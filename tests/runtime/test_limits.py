"""Small files that claim to be huge, and models that reach for other files."""

import json
import struct
import zlib
from pathlib import Path

import onnx
import pytest
from PIL import Image

from edgecrack_runtime.files import sha256


def png_header(width, height):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(99)))


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_an_image_past_the_limit_is_refused_by_its_header(cli, side):
    Path("huge.png").write_bytes(png_header(side, side))
    assert "limit of 160 million" in cli.error("run", "--images", "huge.png")


@pytest.mark.parametrize("header", ["W13000 H13000 A1:1", "W1000 H1000 A200:1"])
def test_a_frame_past_the_limit_is_refused(cli, header):
    frame = b"FRAME\n" + bytes(1_500_000)
    Path("huge.y4m").write_bytes(f"YUV4MPEG2 {header} F25:1 Ip C420\n".encode() + frame)
    assert "limit of 160 million" in cli.error("run", "--video", "huge.y4m")


def test_a_size_past_the_limit_is_refused(cli, clip):
    assert "limit of 8192" in cli.error("run", "--video", clip, "--size", 64_000)


@pytest.mark.parametrize("card", [" " * 10_000_001, "[" * 200_000], ids=["long", "deep"])
def test_a_card_past_a_limit_is_refused(cli, clip, model_copy, card):
    (model_copy / "model.json").write_text(card)
    assert "the limit of" in cli.error("run", "--video", clip, "--model", model_copy)


def test_postscript_under_another_name_is_not_run(cli):
    Image.new("RGB", (8, 8)).save("photo.jpg", "EPS")
    assert "PostScript" in cli.error("run", "--images", "photo.jpg")


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_a_model_cannot_read_another_file(cli, clip, model_copy, engine):
    file = model_copy / "model.fp32.onnx"
    model = onnx.load(file)
    weights = max(model.graph.initializer, key=lambda tensor: tensor.ByteSize())
    Path("private.bin").write_bytes(weights.raw_data)
    onnx.external_data_helper.set_external_data(weights, "private.bin")
    weights.ClearField("raw_data")
    file.write_bytes(model.SerializeToString())
    card = json.loads((model_copy / "model.json").read_text())
    card["exports"]["fp32"]["sha256"] = sha256(file.read_bytes())
    (model_copy / "model.json").write_text(json.dumps(card))

    for path in (file, model_copy):
        options = ("--model", path, "--engine", engine, "--precision", "fp32")
        assert "data in other files" in cli.error("run", "--video", clip, *options)
