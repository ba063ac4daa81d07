import json
import os
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
import safetensors.torch
import segmentation_models_pytorch as smp
import torch

from edgecrack.models import (
    ARCHITECTURES,
    Network,
    architecture,
    has_encoder,
    licence_notice,
    preprocessing_for,
)
from edgecrack.models.weights import save_model
from edgecrack_runtime.card import Card
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import BOX_BILINEAR, Preprocessing
from edgecrack_runtime.store import open_model
from tests.export.networks import stepped

RESNET = "timm/resnet18.a1_in1k"


def build(name, encoder, weights="none", size=512):
    chosen = architecture(name, {"encoder": encoder})
    card = Card(chosen, preprocessing_for(chosen, size, BOX_BILINEAR), 0.5)
    return Network(chosen, card.preprocessing, weights).eval(), card


def test_a_pretrained_encoder_has_the_weights_on_the_hub():
    try:
        published = huggingface_hub.hf_hub_download(RESNET, "model.safetensors")
    except Exception as error:
        pytest.skip(f"{RESNET} cannot be downloaded here: {type(error).__name__}")
    weights = safetensors.torch.load_file(published)
    found = build("unet", RESNET, "imagenet")[0].body.encoder.model.state_dict()
    assert found.keys() == weights.keys() - {"fc.weight", "fc.bias"}
    assert all(torch.equal(tensor, weights[key]) for key, tensor in found.items())


@pytest.mark.slow
def test_offline_a_download_is_an_error_and_a_stored_model_still_loads(tmp_path):
    save_model(Path(), *build("segformer-b0", RESNET))
    program = f"""
from pathlib import Path
from edgecrack import EdgecrackError
from edgecrack.models import Network, architecture
from edgecrack.models.weights import load_network
from edgecrack_runtime.store import open_model

model = open_model(Path())
load_network(model)
for encoder in ({RESNET!r}, "mit_b0"):
    try:
        chosen = architecture("segformer-b0", {{"encoder": encoder}})
        Network(chosen, model.card.preprocessing, "imagenet")
    except EdgecrackError as error:
        print(error)
"""
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", program], env=offline, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
    for encoder, line in zip((RESNET, "mit_b0"), result.stdout.splitlines(), strict=True):
        assert encoder in line and "not be downloaded" in line and "--encoder-weights none" in line


@pytest.mark.parametrize(
    ("name", "settings", "weights", "message"),
    [
        ("rift-t", {}, "imagenet", "rift-t has no pretrained encoder"),
        ("unet", {}, "ImageNet", "'imagenet' or 'none', not 'ImageNet'"),
        ("unet", {"encoder": "timm/resnet14t.c3"}, "none", "no weights 'c3'.*c3_in1k' would work"),
        ("unet", {"encoder": "resnet-18"}, "none", "not known.*'resnet18' would work"),
        ("unet", {"encoder": "hf-hub:timm/resnet18.a1_in1k"}, "none", "not known"),
        ("unet", {"encoder": 18}, "none", "an encoder's name, not 18"),
        ("unet", {"encoder": "timm/vit_tiny_patch16_224"}, "none", "strides 4, 8, 16 and 32"),
        ("unet", {"kernel_size": 7}, "none", "no setting 'kernel_size'. It has encoder"),
        ("unet++", {"encoder": "mit_b0"}, "none", "needs features at stride 2"),
        ("unet++", {"encoder": "timm/convnext_atto"}, "none", "needs features at stride 2"),
    ],
    ids=str,
)
def test_an_encoder_that_cannot_be_had_says_why(name, settings, weights, message):
    with pytest.raises(EdgecrackError, match=message):
        Network(architecture(name, settings), Preprocessing(512), weights)


def test_the_input_is_normalised_as_the_encoder_was_pretrained():
    def of(encoder):
        return preprocessing_for(architecture("unet", {"encoder": encoder}), 256, BOX_BILINEAR)

    for encoder in ("densenet121", "mit_b0", RESNET):
        assert of(encoder).mean == (123.675, 116.28, 103.53)
        assert of(encoder).std == (58.395, 57.12, 57.375)
    for encoder in ("inceptionv4", "timm/tf_mobilenetv3_small_100"):
        assert of(encoder).mean == of(encoder).std == (127.5, 127.5, 127.5)


def test_the_card_of_every_mit_encoder_says_non_commercial():
    for name in ARCHITECTURES:
        chosen = architecture(name)
        assert has_encoder(chosen) != name.startswith("rift")
        assert ("non-commercial" in (licence_notice(chosen) or "")) == name.startswith("segformer")
    assert "NVIDIA" in licence_notice(architecture("unet", {"encoder": "mit_b2"}))
    assert licence_notice(architecture("segformer-b0", {"encoder": RESNET})) is None
    assert "cc-by-nc" in licence_notice(architecture("unet", {"encoder": "timm/convnextv2_atto"}))
    assert "non-commercial" in open_model(stepped("segformer-b0").folder).card.licence


def test_constant_padding_gives_the_features_of_tensorflows():
    network, _ = build("unet", "timm/tf_efficientnet_lite0")
    original = smp.encoders.get_encoder("tu-tf_efficientnet_lite0").eval()
    original.load_state_dict(network.body.encoder.state_dict())
    image = torch.rand(1, 3, 64, 96)
    for found, expected in zip(network.body.encoder(image), original(image), strict=True):
        assert torch.equal(found, expected)


def test_a_failed_download_leaves_the_earlier_model_whole(cli, small_dataset, monkeypatch):
    Path("kept").mkdir()
    save_model(Path("kept"), *build("segformer-b0", RESNET))
    before = {file: file.read_bytes() for file in Path("kept").iterdir()}
    pretrained = ("--encoder", "timm/resnet18", "--data", small_dataset)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(Path("hub").resolve()))
    assert "not be downloaded" in cli.error("train", *pretrained, "--out", "kept", "--overwrite")
    assert {file: file.read_bytes() for file in Path("kept").iterdir()} == before


@pytest.mark.slow
def test_an_encoder_of_one_size_says_so_on_the_card_and_run_honours_it(cli, clip, small_dataset):
    encoder = "timm/swin_tiny_patch4_window7_224"
    with pytest.raises(EdgecrackError, match=r"224×224 pixels only.*512. 224 would work"):
        build("segformer-b0", encoder)
    train = ["train", "--arch", "segformer-b0", "--encoder", encoder, "--encoder-weights", "none"]
    Path("split.json").write_text('{"train": ["0", "1"], "val": ["2"]}')
    train += ["--size", 224, "--data", small_dataset, "--split-file", "split.json", "--epochs", 1]
    assert "Leave out --crop" in cli.error(*train, "--crop", 256)
    cli(*train, "--batch-size", 2, "--rendered-share", 0, "--out", "swin")
    assert json.loads(Path("swin/model.json").read_text())["preprocessing"]["fixed_size"]
    run = ("run", "--video", clip, "--model", "swin", "--no-reference")
    assert cli.json(*run)["input_size"] == [224, 224]
    assert "224 would work" in cli.error(*run, "--size", 448)
