"""Every network, stepped, saved, loaded and traced once for all the tests that need it."""

import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest.mock import patch

import onnx
import pytest
import torch
from segmentation_models_pytorch.encoders import encoders

from edgecrack.models import ARCHITECTURES, Network, architecture, licence_notice, preprocessing_for
from edgecrack.models.rift_variants import ABLATIONS
from edgecrack.models.weights import load_network, save_model
from edgecrack_export.from_torch import to_onnx
from edgecrack_runtime.card import Card
from edgecrack_runtime.preprocess import BOX_BILINEAR
from edgecrack_runtime.store import open_model

TINY = {"widths": [8, 8, 16, 16], "depths": [1, 1, 1, 1], "decoder_width": 8, "norm_groups": 2}
EVERY_BRANCH = {
    "frequency_prior": "sobel",
    "context": True,
    "competition": True,
    "multi_diagonal": True,
    "kernel_size": [7, 9, 13, 17],
}
CASES = {
    **{name: (name, {}) for name in ARCHITECTURES},
    **{name: ("rift-b", TINY | settings) for name, settings in ABLATIONS.items()},
    "every-branch": ("rift-b", TINY | EVERY_BRANCH),
}
QUICK = ("rift-e", "rift-t")

# Tracing takes seconds a block, so the larger SegFormers keep one block a stage.
SHALLOW = [f"mit_b{size}" for size in range(1, 6)]
# These differ from another variant in constants alone.
UNTRACED = ["freq-average", *[name for name in ABLATIONS if name.startswith("sk-")][1:]]
TRACED = [name for name in CASES if name not in UNTRACED]

_FOLDER = tempfile.TemporaryDirectory(prefix="edgecrack-networks-")


def marked(names, quick=QUICK):
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in names]


@dataclass(frozen=True)
class Stepped:
    folder: Path
    card: Card
    without_gradient: list[str]
    samples: list
    """Images of two sizes, each with the logits that it gave before the network was saved."""

    def load(self):
        with _shallow(self.card.architecture):
            return load_network(open_model(self.folder))


def _shallow(chosen):
    encoder = chosen.settings.get("encoder")
    return patch.dict(encoders[encoder]["params"] if encoder in SHALLOW else {}, depths=[1] * 4)


@cache
def stepped(name):
    torch.manual_seed(0)
    chosen = architecture(*CASES[name])
    preprocessing = preprocessing_for(chosen, 512, BOX_BILINEAR)
    with _shallow(chosen):
        network = Network(chosen, preprocessing).to(memory_format=torch.channels_last)
    logits = network(255 * torch.rand(2, 3, 64, 64))
    torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.rand_like(logits)).backward()
    without_gradient = [key for key, each in network.named_parameters() if each.grad is None]
    torch.optim.SGD(network.parameters(), lr=0.01).step()
    network.zero_grad()
    for key, parameter in network.named_parameters():
        # What starts at zero would still be too small for an error in it to show.
        if key.endswith(("bias", "alpha", "vote.weight")):
            torch.nn.init.normal_(parameter, std=0.1)

    network.eval().to(memory_format=torch.contiguous_format)
    images = [255 * torch.rand(shape) for shape in ((1, 3, 32, 32), (3, 3, 160, 96))]
    with torch.inference_mode():
        samples = [(image.numpy(), network(image).numpy()) for image in images]
    card, folder = (
        Card(chosen, preprocessing, 0.5, licence=licence_notice(chosen)),
        Path(_FOLDER.name),
    )
    (folder / name).mkdir()
    save_model(folder / name, network, card)
    return Stepped(folder / name, card, without_gradient, samples)


def traced(name):
    """Kept on disk, since together they would fill half a gigabyte."""
    model = stepped(name)
    if not (file := model.folder / "traced.onnx").exists():
        onnx.save(to_onnx(model.load(), model.card.preprocessing.stride), file)
    return onnx.load(file)
