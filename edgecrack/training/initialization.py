"""The network and the optimiser that a run starts with."""

import torch
from torch import nn

from edgecrack.models import Network, architecture, has_encoder, preprocessing_for
from edgecrack.training.checkpoint import State
from edgecrack.training.devices import compute_type
from edgecrack.training.distributed import ProcessGroup
from edgecrack.training.optimizer import Muon
from edgecrack.training.plan import Origin
from edgecrack.training.settings import TrainingSettings
from edgecrack_runtime.card import Architecture
from edgecrack_runtime.preprocess import Preprocessing


def architecture_of(settings: TrainingSettings) -> Architecture:
    return architecture(settings.arch, settings.network)


def preprocessing_of(settings: TrainingSettings) -> Preprocessing:
    return preprocessing_for(architecture_of(settings), settings.size, settings.resize)


def initial_state(
    settings: TrainingSettings, team: ProcessGroup, resuming: bool, origin: Origin | None = None
) -> State:
    torch.manual_seed(settings.seed)
    chosen, device = architecture_of(settings), team.device
    # The others get the leader's weights.
    loads = team.leads and not resuming
    downloads = loads and has_encoder(chosen)
    network = Network(
        chosen, preprocessing_of(settings), settings.encoder_weights if downloads else "none"
    )
    if origin and loads:
        network.body.load_state_dict(origin.weights())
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
    scaled = compute_type(device, settings.mixed_precision) == torch.float16
    return State(network, optimizer, torch.GradScaler(device.type, enabled=scaled))
