"""All that can refuse a new run's settings, before a folder is made."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import torch

from edgecrack.models import Network, architecture, has_encoder
from edgecrack.training.memory import check_network
from edgecrack.training.settings import Settings
from edgecrack.training.start import architecture_of, preprocessing_of
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)


def checked_settings(given: Mapping[str, Any], typed: Collection[str], trained: bool) -> Settings:
    """`given` holds the recipe's settings and the options, and `typed` names the options."""
    settings = Settings(**given)
    if "encoder" in settings.network and "arch" not in given:
        settings = replace(settings, arch="unet")
    elif "encoder" in settings.network and not has_encoder(architecture(settings.arch)):
        raise EdgecrackError(f"{settings.arch} has no encoder to exchange. Pass --arch unet too.")
    chosen, preprocessing = architecture_of(settings), preprocessing_of(settings)
    check_network(settings)
    if preprocessing.fixed_size and settings.augmentation == "crops":
        if given.get("crop", settings.size) != settings.size:
            raise EdgecrackError(
                f"This encoder takes {settings.size}×{settings.size} pixels only, and the crop is "
                f"{settings.crop}. Leave out --crop."
            )
        settings = replace(settings, crop=settings.size)
    the_loss = f"the loss is {settings.loss}"
    idle = {
        "crop": settings.augmentation != "crops" and "this recipe trains on whole images",
        "encoder_weights": (trained and "--from gives the weights")
        or (not has_encoder(chosen) and f"{settings.arch} always starts untrained"),
        "cldice_weight": "cldice" not in settings.loss and the_loss,
        "cldice_iterations": "cldice" not in settings.loss.split("+") and the_loss,
    }
    for name in typed:
        if reason := idle.get(name):
            log.warning(f"--{name.replace('_', '-')} has no effect: {reason}.")
    if has_encoder(chosen) and settings.encoder_weights == "imagenet":
        with torch.random.fork_rng(devices=[]):
            Network(chosen, preprocessing, "imagenet")  # The download, which the hub then caches.
    return settings


def check_shares(settings: Settings, processes: int) -> None:
    if settings.batch_size % processes:
        raise EdgecrackError(
            f"A batch of {settings.batch_size} cannot be shared among {processes} processes. "
            f"--batch-size is their total: {processes * settings.batch_size} would work."
        )
