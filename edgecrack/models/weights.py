"""Saves a network into a model folder, and loads it from one."""

from dataclasses import replace
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from edgecrack.models import Network
from edgecrack_runtime.card import Card
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import sha256, write_atomically
from edgecrack_runtime.store import WEIGHTS_FILE, StoredModel, write_card


def copy_weights(network: Network) -> dict[str, Tensor]:
    """A contiguous copy of the state dict on the CPU, wherever the network is."""
    return {
        name: tensor.detach().cpu().contiguous().clone()
        for name, tensor in network.body.state_dict().items()
    }


def save_model(folder: Path, network: Network, card: Card) -> None:
    """The card is written last, so a folder that has one is complete."""
    content = safetensors.torch.save(copy_weights(network))
    write_atomically(folder / WEIGHTS_FILE, content)
    write_card(folder, replace(card, weights_sha256=sha256(content)))


def load_network(model: StoredModel) -> Network:
    content = model.read_weights()
    try:
        network = Network(model.card.architecture, model.card.preprocessing)
        network.body.load_state_dict(safetensors.torch.load(content))
    except (SafetensorError, RuntimeError, TypeError, ValueError) as error:
        raise EdgecrackError(
            f"{model.weights_file} does not fit the architecture on its card: "
            f"{str(error).splitlines()[0]}"
        ) from error
    return network.eval()
