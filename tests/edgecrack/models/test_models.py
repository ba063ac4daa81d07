import argparse
import os
from pathlib import Path

import numpy as np
import pytest
import torch

import edgecrack
from edgecrack.models import Network, architecture
from edgecrack.models.rift import Rift
from edgecrack.models.weights import load_network
from edgecrack_runtime.preprocess import Preprocessing
from edgecrack_runtime.store import open_model


def build(name):
    return Network(architecture(name), Preprocessing(512)).eval()


@pytest.mark.parametrize(("name", "count"), [("rift-t", 465_961), ("rift-b", 1_688_977)])
def test_parameter_counts_are_the_published_ones(name, count):
    assert sum(parameter.numel() for parameter in build(name).parameters()) == count


def test_an_unknown_architecture_lists_the_known_ones():
    with pytest.raises(edgecrack.EdgecrackError, match="rift-t, rift-b"):
        architecture("rift-x")


@pytest.mark.parametrize("name", ["rift-t", "rift-b"])
def test_an_imported_checkpoint_gives_the_logits_of_the_authors_network(name, real_data):
    reference = real_data.parent / "reference"
    if not reference.is_dir():
        pytest.skip("the authors' reference outputs are not beside EDGECRACK_DATA")
    weights = {}
    for index, line in enumerate((reference / f"{name}.tensors.tsv").read_text().splitlines()):
        key, shape = line.split()
        noise = np.random.RandomState(index).standard_normal([int(n) for n in shape.split("x")])
        if noise.ndim == 4:
            values = noise / np.sqrt(noise[0].size)
        else:
            values = 0.1 * noise + key.endswith("weight")
        weights[key] = torch.tensor(values, dtype=torch.float32)
    torch.save({"model": weights}, "authors.pth")

    result = edgecrack.import_checkpoint("authors.pth")

    scaled = np.random.RandomState(1000).uniform(-1, 1, (1, 3, 96, 128))
    with torch.inference_mode():
        logits = load_network(open_model(Path(result.model)))(
            torch.tensor((scaled + 1) * 127.5, dtype=torch.float32)
        )
    enlarged = torch.nn.functional.interpolate(logits, (96, 128), mode="bilinear").numpy()
    assert result.arch == name
    assert np.abs(enlarged - np.load(reference / f"{name}.logits.npy")).max() < 1e-4


@pytest.mark.parametrize("holder", [argparse.Namespace, dict])
def test_import_reads_a_whole_training_checkpoint_with_its_settings(cli, clip, holder):
    network = Rift([8, 16, 24, 32], [1, 2, 1, 1], 16, kernel_size=7, norm_groups=4).eval()
    checkpoint = {
        "model": {f"module.{name}": tensor for name, tensor in network.state_dict().items()},
        "optimizer": torch.optim.AdamW(network.parameters()).state_dict(),
        "epoch": 3,
        "args": holder(dims="8,16,24,32", gn_groups=4, load_width=256, load_height=256),
    }
    torch.save(checkpoint, "best.pth")

    cli("import", "best.pth", "--out", "imported")

    model, image = open_model(Path("imported")), torch.rand(1, 3, 64, 64)
    assert (model.card.threshold, model.card.preprocessing.resize) == (0.5, "square-cubic")
    assert torch.equal(load_network(model).body(image), network(image))
    assert not Path("runs/latest").exists()
    assert cli.json("run", "--video", clip, "--model", "imported")["input_size"] == [256, 256]
    assert "earlier results" in cli.error("import", "best.pth", "--out", "imported")


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("it-ran",)


def test_import_runs_no_code_from_the_file(cli):
    torch.save({"model": build("rift-t").body.state_dict(), "args": MakesAFolder()}, "bad.pth")
    assert "running code" in cli.error("import", "bad.pth", "--out", "imported")
    assert sorted(path.name for path in Path().iterdir()) == ["bad.pth"]


@pytest.mark.parametrize(
    "content",
    [b"", b"<html>Not found</html>", b"PK\x03\x04 cut off", [1, 2], {"w": torch.zeros(1)}],
    ids=["empty", "web page", "cut off", "a list", "another network"],
)
def test_import_refuses_what_is_not_rift(cli, content):
    if isinstance(content, bytes):
        Path("x.pth").write_bytes(content)
    else:
        torch.save(content, "x.pth")
    assert "x.pth" in cli.error("import", "x.pth", "--out", "imported")
    assert not Path("imported").exists()
