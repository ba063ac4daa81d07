"""The state of a run between two epochs: how it is initialised, and its checkpoint file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from edgecrack.models import Network, architecture, has_encoder, preprocessing_for
from edgecrack.models.weights import copy_weights
from edgecrack.training.distributed import ProcessGroup, autocast_dtype
from edgecrack.training.optimizer import Muon
from edgecrack.training.plan import Pretrained
from edgecrack.training.settings import TrainingSettings
from edgecrack_runtime.card import Architecture
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_atomically
from edgecrack_runtime.preprocess import Preprocessing

FORMAT_VERSION = 1


@dataclass(frozen=True)
class EpochMetrics:
    """One row of `history.csv`."""

    epoch: int
    """Epoch 0 is the weights that fine-tuning starts from. It has no training loss."""
    train_loss: float | None
    val_loss: float
    val_f1: float
    threshold: float
    seconds: float
    val_miou: float | None = None
    """Under the rift protocol. Computed only if it chooses the best epoch."""

    @property
    def score(self) -> float:
        return self.val_f1 if self.val_miou is None else self.val_miou

    @property
    def score_name(self) -> str:
        return "F1" if self.val_miou is None else "mIoU (rift protocol)"


@dataclass
class TrainingState:
    settings: TrainingSettings
    network: Network
    optimizer: torch.optim.Optimizer
    scaler: torch.GradScaler
    history: list[EpochMetrics] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best_epoch(self) -> EpochMetrics:
        """A tie goes to the starting weights, else to the later epoch."""
        return max(self.history, key=lambda epoch: (epoch.score, not epoch.epoch, epoch.epoch))

    @property
    def epochs_done(self) -> int:
        return self.history[-1].epoch if self.history else 0

    def add(self, epoch: EpochMetrics) -> None:
        """Call this while the network holds that epoch's weights."""
        self.history = sorted([*self.history, epoch], key=lambda each: each.epoch)
        if self.best_epoch is epoch:
            self.best_weights = copy_weights(self.network)


def resolve_architecture(settings: TrainingSettings) -> Architecture:
    return architecture(settings.arch, settings.network)


def resolve_preprocessing(settings: TrainingSettings) -> Preprocessing:
    return preprocessing_for(resolve_architecture(settings), settings.size, settings.resize)


def initial_state(
    settings: TrainingSettings,
    group: ProcessGroup,
    *,
    resuming: bool,
    pretrained: Pretrained | None = None,
) -> TrainingState:
    torch.manual_seed(settings.seed)
    arch, device = resolve_architecture(settings), group.device
    # DDP broadcasts rank 0's weights to the other ranks.
    loads = group.is_main and not resuming
    downloads = loads and has_encoder(arch)
    network = Network(
        arch, resolve_preprocessing(settings), settings.encoder_weights if downloads else "none"
    )
    if pretrained and loads:
        network.body.load_state_dict(pretrained.weights())
    elif settings.start_from_no_crack:
        nn.init.normal_(network.classifier.weight, std=0.05)
        if network.classifier.bias is not None:
            nn.init.constant_(network.classifier.bias, -3.0)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = (
        Muon(network, settings.weight_decay)
        if settings.optimizer == "muon"
        else torch.optim.AdamW(network.parameters(), weight_decay=settings.weight_decay)
    )
    scaled = autocast_dtype(device, settings.mixed_precision) == torch.float16
    scaler = torch.GradScaler(device.type, enabled=scaled)
    return TrainingState(settings, network, optimizer=optimizer, scaler=scaler)


def save_checkpoint(path: Path, state: TrainingState) -> None:
    """The keys are `last/NAME`, `best/NAME`, and `INDEX/NAME` for the optimizer's state."""
    tensors = {f"last/{name}": tensor for name, tensor in copy_weights(state.network).items()}
    tensors |= {f"best/{name}": tensor for name, tensor in state.best_weights.items()}
    for index, moments in state.optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": each.cpu().contiguous() for name, each in moments.items()}
    metadata = {
        "format_version": FORMAT_VERSION,
        "history": [asdict(epoch) for epoch in state.history],
        "scaler": state.scaler.state_dict(),
    }
    write_atomically(path, safetensors.torch.save(tensors, {"edgecrack": json.dumps(metadata)}))


def restore_checkpoint(path: Path, state: TrainingState) -> None:
    try:
        sections: dict[str, dict[str, Tensor]] = {}
        with safe_open(path, framework="pt") as file:
            metadata = json.loads(file.metadata()["edgecrack"])
            for key in file.keys():  # noqa: SIM118 - not a dict
                section, name = key.split("/")
                sections.setdefault(section, {})[name] = file.get_tensor(key).clone()
        if metadata["format_version"] > FORMAT_VERSION:
            raise EdgecrackError(f"{path} was written by a later edgecrack. Upgrade edgecrack.")
        state.network.body.load_state_dict(sections.pop("last"))
        state.best_weights = sections.pop("best")
        moments = {int(index): each for index, each in sections.items()}
        state.optimizer.load_state_dict({**state.optimizer.state_dict(), "state": moments})
        if metadata["scaler"]:
            state.scaler.load_state_dict(metadata["scaler"])
        state.history = [EpochMetrics(**epoch) for epoch in metadata["history"]]
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise EdgecrackError(
            f"{path} is damaged. Delete it, and --resume starts this run again from its beginning."
        ) from error
