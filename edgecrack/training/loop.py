"""The training loop: train for an epoch, validate, write a checkpoint."""

import logging
import math
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from edgecrack.models import has_encoder
from edgecrack.models.weights import copy_weights
from edgecrack.training.batches import BatchLoader, ResizedSamples
from edgecrack.training.distributed import (
    ProcessGroup,
    SyncBatchNorm,
    autocast_dtype,
    deterministic,
)
from edgecrack.training.losses import Loss
from edgecrack.training.optimizer import learning_rate
from edgecrack.training.plan import Pretrained, TrainingPlan
from edgecrack.training.state import (
    EpochMetrics,
    TrainingState,
    initial_state,
    resolve_architecture,
    restore_checkpoint,
    save_checkpoint,
)
from edgecrack.training.validation import best_scores, rift_miou, score_thresholds
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.progress import progress_bar

log = logging.getLogger(__name__)


def fit(
    plan: TrainingPlan,
    train: BatchLoader,
    val: ResizedSamples,
    *,
    group: ProcessGroup,
    checkpoint: Path,
) -> TrainingState:
    """Runs the epochs that `checkpoint` does not hold yet. Only rank 0 records their history."""
    settings = plan.settings
    with deterministic():
        state = initial_state(
            settings, group, resuming=checkpoint.exists(), pretrained=plan.pretrained
        )
        if checkpoint.exists():
            restore_checkpoint(checkpoint, state)
            if group.is_main:
                log.info("Resuming after epoch %d.", state.epochs_done)
        if plan.pretrained and group.is_main:
            _validate_pretrained(state, plan.pretrained, val)
        network: nn.Module = state.network
        if group.world_size > 1:
            # A classifier's encoder may end in layers that no feature passes through.
            unused = has_encoder(resolve_architecture(settings))
            network = DistributedDataParallel(network, find_unused_parameters=unused)
        for epoch in range(state.epochs_done + 1, settings.epochs + 1):
            started_s = time.perf_counter()
            loss = _train_epoch(network.train(), state, train=train, epoch=epoch, group=group)
            if group.is_main:
                train_s = time.perf_counter() - started_s
                state.add(_validate(state, val, epoch=epoch, loss=loss, train_s=train_s))
                save_checkpoint(checkpoint, state)
                _log_epoch(state)
    return state


def _validate_pretrained(state: TrainingState, pretrained: Pretrained, val: ResizedSamples) -> None:
    """Records the starting weights as epoch 0, which is kept if no later epoch does better."""
    if not state.history:
        state.add(_validate(state, val, epoch=0))
    elif state.history[0].epoch != 0:  # The first release wrote checkpoints without epoch 0.
        try:
            starting = pretrained.weights()
        except EdgecrackError:
            log.warning(
                f"{pretrained.model} is gone or has changed since this run began from it, so the "
                "result cannot be compared with it, and may be worse."
            )
            return
        latest = copy_weights(state.network)
        state.network.body.load_state_dict(starting)
        state.add(_validate(state, val, epoch=0))
        state.network.body.load_state_dict(latest)
    before = state.history[0]
    log.info(f"Before training: validation {before.score_name} {before.score:.3f}")


def _train_epoch(
    network: nn.Module, state: TrainingState, *, train: BatchLoader, epoch: int, group: ProcessGroup
) -> float:
    settings = state.settings
    optimizer, scaler, device, steps = state.optimizer, state.scaler, group.device, train.steps
    dtype = autocast_dtype(device, settings.mixed_precision)
    loss_fn = Loss(settings, group.all_reduce)
    torch.manual_seed(int(np.random.SeedSequence([settings.seed, epoch]).generate_state(1)[0]))
    total = torch.zeros((), device=device)
    norms = SyncBatchNorm(group) if group.world_size > 1 else nullcontext()
    batches = train.epoch(epoch, group.shard(settings.batch_size))
    bar = progress_bar(f"Epoch {epoch}/{settings.epochs}", steps)
    with bar if group.is_main else nullcontext(lambda: None) as advance:
        for step, (images, targets) in enumerate(batches, start=(epoch - 1) * steps):
            for parameters in optimizer.param_groups:
                parameters["lr"] = learning_rate(settings, step, steps)
            with norms, torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                logits = network(images.to(device).float())
            loss = loss_fn(logits.float(), targets.to(device), images.shape[3] // targets.shape[3])
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            total += loss.detach()
            advance()
    mean = float(group.all_reduce(total)) / group.world_size / steps
    _check_finite(mean, epoch)
    return mean


def _check_finite(loss: float, epoch: int) -> None:
    if not math.isfinite(loss):
        raise EdgecrackError(
            f"Training diverged in epoch {epoch}. Try another --seed, or a recipe with a lower "
            "learning_rate."
        )


def _validate(
    state: TrainingState,
    val: ResizedSamples,
    *,
    epoch: int,
    loss: float | None = None,
    train_s: float = 0.0,
) -> EpochMetrics:
    started_s = time.perf_counter()
    scores = best_scores(score_thresholds(state.network, val, Loss(state.settings)))
    _check_finite(scores.loss, epoch)
    miou = rift_miou(state.network, val) if state.settings.choose_by == "miou" else None
    return EpochMetrics(
        epoch=epoch,
        train_loss=loss,
        val_loss=scores.loss,
        val_f1=scores.f1,
        threshold=scores.threshold,
        seconds=train_s + time.perf_counter() - started_s,
        val_miou=miou,
    )


def _log_epoch(state: TrainingState) -> None:
    last, epochs = state.history[-1], state.settings.epochs
    left_s = last.seconds * (epochs - last.epoch)
    left = f"{left_s / 60:.0f} min" if left_s > 90 else f"{left_s:.0f} s"
    log.info(
        f"Epoch {last.epoch}/{epochs}: loss {last.train_loss:.3f}, validation "
        f"{last.score_name} {last.score:.3f}{' (best)' * (last is state.best_epoch)}, {left} left"
    )
