"""The state of a run between two epochs, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from edgecrack.models import Network
from edgecrack.models.weights import copy_weights
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_atomically

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Epoch:
    epoch: int
    """0 stands for the weights that fine-tuning starts from, which have no training loss."""
    train_loss: float | None
    val_loss: float
    val_f1: float
    threshold: float
    seconds: float
    val_miou: float | None = None
    """By the rift protocol, where that chooses the epoch."""

    @property
    def score(self) -> float:
        return self.val_f1 if self.val_miou is None else self.val_miou

    @property
    def score_name(self) -> str:
        return "F1" if self.val_miou is None else "mIoU (rift protocol)"


@dataclass
class State:
    network: Network
    optimizer: torch.optim.Optimizer
    scaler: torch.GradScaler
    history: list[Epoch] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best_epoch(self) -> Epoch:
        """A tie goes to the starting weights, else to the later epoch."""
        return max(self.history, key=lambda epoch: (epoch.score, not epoch.epoch, epoch.epoch))

    @property
    def epochs_done(self) -> int:
        return self.history[-1].epoch if self.history else 0

    def add(self, epoch: Epoch) -> None:
        """The network holds that epoch's weights."""
        self.history = sorted([*self.history, epoch], key=lambda each: each.epoch)
        if self.best_epoch is epoch:
            self.best_weights = copy_weights(self.network)


def save_checkpoint(path: Path, state: State) -> None:
    tensors = {f"last/{name}": tensor for name, tensor in copy_weights(state.network).items()}
    tensors |= {f"best/{name}": tensor for name, tensor in state.best_weights.items()}
    for index, moments in state.optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": each.cpu().contiguous() for name, each in moments.items()}
    notes = {
        "format_version": FORMAT_VERSION,
        "history": [asdict(epoch) for epoch in state.history],
        "scaler": state.scaler.state_dict(),
    }
    write_atomically(path, safetensors.torch.save(tensors, {"edgecrack": json.dumps(notes)}))


def restore_checkpoint(path: Path, state: State) -> None:
    try:
        groups: dict[str, dict[str, Tensor]] = {}
        with safe_open(path, framework="pt") as file:
            notes = json.loads(file.metadata()["edgecrack"])
            for key in file.keys():  # noqa: SIM118 - not a dict
                group, name = key.split("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        if notes["format_version"] > FORMAT_VERSION:
            raise EdgecrackError(f"{path} was written by a later edgecrack. Upgrade edgecrack.")
        state.network.body.load_state_dict(groups.pop("last"))
        state.best_weights = groups.pop("best")
        moments = {int(index): each for index, each in groups.items()}
        state.optimizer.load_state_dict({**state.optimizer.state_dict(), "state": moments})
        if notes["scaler"]:
            state.scaler.load_state_dict(notes["scaler"])
        state.history = [Epoch(**epoch) for epoch in notes["history"]]
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise EdgecrackError(
            f"{path} is damaged. Delete it, and --resume starts this run again from its beginning."
        ) from error
