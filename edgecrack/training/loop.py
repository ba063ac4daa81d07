"""The training loop."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from edgecrack.models import has_encoder
from edgecrack.models.weights import copy_weights
from edgecrack.training.batches import Examples
from edgecrack.training.checkpoint import Epoch, State, restore_checkpoint, save_checkpoint
from edgecrack.training.devices import compute_type, repeatable
from edgecrack.training.distributed import ProcessGroup, SyncBatchNorm
from edgecrack.training.initialization import architecture_of, initial_state
from edgecrack.training.losses import Loss
from edgecrack.training.optimizer import learning_rate
from edgecrack.training.plan import Origin, TrainingPlan
from edgecrack.training.settings import TrainingSettings
from edgecrack.training.validation import best_of, rift_miou, score
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.progress import progress_bar

log = logging.getLogger(__name__)


class Batches(Protocol):
    steps: int

    def of_epoch(self, epoch: int, part: slice) -> Iterator[tuple[Tensor, Tensor]]: ...


def fit(
    plan: TrainingPlan, train: Batches, val: Examples, team: ProcessGroup, checkpoint: Path
) -> State:
    """Runs the epochs that `checkpoint` has not seen. The leader's state has their history."""
    settings = plan.settings
    with repeatable():
        state = initial_state(settings, team, checkpoint.exists(), plan.origin)
        if checkpoint.exists():
            restore_checkpoint(checkpoint, state)
            if team.leads:
                log.info("Resuming after epoch %d.", state.epochs_done)
        if plan.origin and team.leads:
            _enter_starting_weights(state, settings, plan.origin, val)
        network = _shared(state.network, settings, team)
        for epoch in range(state.epochs_done + 1, settings.epochs + 1):
            started_s = time.perf_counter()
            loss = _train_epoch(network.train(), state, settings, train, epoch, team)
            if team.leads:
                state.add(_validate(state, settings, val, epoch, loss, started_s))
                save_checkpoint(checkpoint, state)
                _report(state, settings)
    return state


def _enter_starting_weights(
    state: State, settings: TrainingSettings, origin: Origin, val: Examples
) -> None:
    """As epoch 0, which is chosen if no other does better."""
    if not state.history:
        state.add(_validate(state, settings, val, 0, None, time.perf_counter()))
    elif state.history[0].epoch != 0:  # A checkpoint of version 1.
        try:
            starting = origin.weights()
        except EdgecrackError:
            log.warning(
                f"{origin.model} is gone or has changed since this run began from it, so the "
                "result cannot be compared with it, and may be worse."
            )
            return
        latest = copy_weights(state.network)
        state.network.body.load_state_dict(starting)
        state.add(_validate(state, settings, val, 0, None, time.perf_counter()))
        state.network.body.load_state_dict(latest)
    before = state.history[0]
    log.info(f"Before training: validation {before.score_name} {before.score:.3f}")


def _shared(network: nn.Module, settings: TrainingSettings, team: ProcessGroup) -> nn.Module:
    if team.size == 1:
        return network
    # A classifier's encoder may end in layers that no feature passes through.
    unused = has_encoder(architecture_of(settings))
    return DistributedDataParallel(network, find_unused_parameters=unused)


def _train_epoch(
    network: nn.Module,
    state: State,
    settings: TrainingSettings,
    batches: Batches,
    epoch: int,
    team: ProcessGroup,
) -> float:
    optimizer, scaler, device, steps = state.optimizer, state.scaler, team.device, batches.steps
    dtype, loss_of = compute_type(device, settings.mixed_precision), Loss(settings, team.total)
    torch.manual_seed(int(np.random.SeedSequence([settings.seed, epoch]).generate_state(1)[0]))
    total = torch.zeros((), device=device)
    norms = SyncBatchNorm(team) if team.size > 1 else nullcontext()
    bar = progress_bar(f"Epoch {epoch}/{settings.epochs}", steps)
    with bar if team.leads else nullcontext(lambda: None) as advance:
        for step, (images, targets) in enumerate(
            batches.of_epoch(epoch, team.own_part(settings.batch_size)), start=(epoch - 1) * steps
        ):
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(settings, step, steps)
            with norms, torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                logits = network(images.to(device).float())
            loss = loss_of(logits.float(), targets.to(device), images.shape[3] // targets.shape[3])
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            total += loss.detach()
            advance()
    mean = float(team.total(total)) / team.size / steps
    _check_finite(mean, epoch)
    return mean


def _check_finite(loss: float, epoch: int) -> None:
    if not math.isfinite(loss):
        raise EdgecrackError(
            f"Training diverged in epoch {epoch}. Try another --seed, or a recipe with a lower "
            "learning_rate."
        )


def _validate(
    state: State,
    settings: TrainingSettings,
    val: Examples,
    epoch: int,
    loss: float | None,
    started_s: float,
) -> Epoch:
    scores = best_of(score(state.network, val, Loss(settings)))
    _check_finite(scores.loss, epoch)
    miou = rift_miou(state.network, val) if settings.choose_by == "miou" else None
    seconds = time.perf_counter() - started_s
    return Epoch(epoch, loss, scores.loss, scores.f1, scores.threshold, seconds, miou)


def _report(state: State, settings: TrainingSettings) -> None:
    last = state.history[-1]
    left_s = last.seconds * (settings.epochs - last.epoch)
    left = f"{left_s / 60:.0f} min" if left_s > 90 else f"{left_s:.0f} s"
    log.info(
        f"Epoch {last.epoch}/{settings.epochs}: loss {last.train_loss:.3f}, validation "
        f"{last.score_name} {last.score:.3f}{' (best)' * (last is state.best_epoch)}, {left} left"
    )
