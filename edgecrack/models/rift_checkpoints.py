"""Reads checkpoints saved by the code of RIFT's authors."""

import argparse
import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from edgecrack.models import ARCHITECTURES, Network
from edgecrack_runtime.card import Architecture, Card
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import SQUARE_CUBIC, Preprocessing

PAPER_SIZE = 512


def read_checkpoint(path: Path) -> tuple[Network, Card]:
    weights, arguments = _load(path)
    width = arguments.get("load_width", PAPER_SIZE)
    height = arguments.get("load_height", width)
    if width != height:
        raise EdgecrackError(
            f"{path} was trained at {width}×{height}; only the paper's square resize is supported."
        )
    preprocessing = Preprocessing(size=int(width), resize=SQUARE_CUBIC)
    try:
        arch = _infer_architecture(weights, arguments)
        network = Network(arch, preprocessing)
        keys = network.body.load_state_dict(weights, strict=False)
    except (KeyError, RuntimeError) as error:
        raise EdgecrackError(
            f"{path} does not hold the published RIFT: the tensor "
            f"{str(error).splitlines()[-1].strip()} is missing or has another shape."
        ) from error
    if mismatched := [*keys.missing_keys, *keys.unexpected_keys]:
        raise EdgecrackError(
            f"{path} does not hold the published RIFT: {len(mismatched)} tensors are missing or "
            f"unknown, such as {mismatched[0]}."
        )
    card = Card(arch, preprocessing, threshold=0.5, training={"imported_from": path.name})
    return network.eval(), card


def _load(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    if not path.is_file():
        raise EdgecrackError(f"The checkpoint {path} does not exist.")
    try:
        # This reader builds tensors and plain containers, and calls nothing that the file names.
        with torch.serialization.safe_globals([argparse.Namespace]):
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise EdgecrackError(
            f"{path} is not a checkpoint, or holds more than tensors and settings. Reading it "
            "would mean running code from it, which edgecrack never does."
        ) from error
    except Exception as error:  # torch has no one exception for a damaged file.
        raise EdgecrackError(f"{path} is damaged, or is not a PyTorch checkpoint.") from error
    weights = stored.get("model", stored) if isinstance(stored, dict) else None
    if not isinstance(weights, dict) or not all(isinstance(t, Tensor) for t in weights.values()):
        raise EdgecrackError(f"{path} holds no state dict under the key 'model'.")
    arguments = stored.get("args")
    return (
        {str(name).removeprefix("module."): tensor for name, tensor in weights.items()},
        arguments if isinstance(arguments, dict) else getattr(arguments, "__dict__", {}),
    )


def _infer_architecture(weights: dict[str, Tensor], arguments: dict[str, Any]) -> Architecture:
    """Uses the tensors' shapes, since a checkpoint need not carry its arguments."""
    stages = [f"encoder.stages.{stage}." for stage in range(4)]
    widths = [weights[f"{stage}0.expand.weight"].shape[1] for stage in stages]
    settings = {
        "widths": widths,
        "depths": [
            sum(name.startswith(stage) and name.endswith(".expand.weight") for name in weights)
            for stage in stages
        ],
        "decoder_width": weights["decoder.head.1.weight"].shape[1],
        "kernel_size": weights[f"{stages[0]}0.h_conv.weight"].shape[3],
        "expand_ratio": float(
            arguments.get("expand_ratio", len(weights[f"{stages[3]}0.expand.weight"]) / widths[3])
        ),
        "norm_groups": int(arguments.get("gn_groups", 8)),
    }
    nearest = "rift-t" if widths == ARCHITECTURES["rift-t"][1]["widths"] else "rift-b"
    return Architecture(nearest, settings)
