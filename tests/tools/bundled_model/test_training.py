"""The bundled model's training, and the choice of its threshold."""

from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace

import click
import numpy as np
import pytest
import torch

from edgecrack.io.folders import find_model
from edgecrack.models.weights import load_network
from tools.bundled_model import scores, training


@pytest.fixture
def renderer(monkeypatch):
    """Short epochs of one batch, whose images have a dark, labelled band left of the middle."""
    renderer = SimpleNamespace(asked_for=[], interrupted_at=None)
    images = np.full((64, 320, 320, 3), 150, np.uint8)
    counts = np.zeros((64, 160, 160), np.int8)
    images[:, :, 40:48], counts[:, :, 20:24], counts[:, :8] = 30, 4, -1

    def render_batch(library, seed, index):
        renderer.asked_for.append(index)
        if index == renderer.interrupted_at:
            raise KeyboardInterrupt
        return images, counts

    changes = {"BATCHES_PER_EPOCH": 2, "PREFILL_BATCHES": 1, "BUFFER_BATCHES": 2}
    for name, value in (changes | {"render_batch": render_batch, "cores": lambda: 1}).items():
        monkeypatch.setattr(training, name, value)
    monkeypatch.setattr(training, "choose_device", lambda _: torch.device("cpu"))
    return renderer


def test_a_sampled_target_is_flipped_with_its_image(renderer):
    buffer = training.ReplayBuffer(torch.device("cpu"))
    buffer.add(*next(training.load_batches(None, 0, range(1), device=buffer.device)))
    images, targets = buffer.sample(8)
    assert ((images[:, 1:2, 16::2, ::2] < 80) == (targets[:, :, 8:] == 1)).all()
    assert (targets[:, :, :8] == -1).all() and targets[:, 0, 80, 20].sum() == 4


def test_a_rerun_resumes_from_the_last_epoch_unless_its_settings_differ(renderer, tmp_path):
    config = training.Round(replace(training.SECOND_ROUND.settings, epochs=2, batch_size=2), 1)
    renderer.interrupted_at = 3
    with pytest.raises(KeyboardInterrupt):
        training.train(config, None, tmp_path)
    renderer.interrupted_at = None
    for _ in range(2):
        network = training.train(config, None, tmp_path)
    assert renderer.asked_for == [0, 1, 2, 3, 2, 3, 4]
    assert network.body.top[1].num_batches_tracked == 4
    with pytest.raises(click.ClickException, match="other settings"):
        training.train(config.shorten(0.5), None, tmp_path)


def test_a_restored_trainer_keeps_its_momentum_and_follows_the_schedule(renderer):
    settings = replace(training.SECOND_ROUND.settings, batch_size=2)
    buffer = training.ReplayBuffer(torch.device("cpu"))
    buffer.add(*next(training.load_batches(None, 0, range(1), device=buffer.device)))
    first, second = (training.Trainer(settings, buffer) for _ in range(2))
    first.step(1e-3)
    second.load_state_dict(deepcopy(first.state_dict()))
    for trainer in first, second:
        torch.manual_seed(0)
        trainer.step(1e-4)
    torch.testing.assert_close(second.network.state_dict(), first.network.state_dict())


def test_a_round_starts_from_the_network_that_it_is_given(renderer, tmp_path):
    settings = replace(training.SECOND_ROUND.settings, epochs=1, batch_size=2, learning_rate=1e-5)
    start = load_network(find_model("bundled"))
    network = training.train(training.Round(settings, 1), None, tmp_path, start=start)
    moved = (network.classifier.weight - start.classifier.weight).abs().max()
    assert 0 < moved < 1e-4


def test_the_teacher_sees_a_crack_where_it_is():
    image = np.random.default_rng(0).normal(140, 3, (150, 200, 3)).astype(np.uint8)
    rows = np.arange(150)
    columns = (40 + np.random.default_rng(0).normal(0, 0.9, 150).cumsum()).astype(int)
    for offset in (-1, 0, 1):
        image[rows, columns + offset] = 40
    probability = training.predict_probabilities(load_network(find_model("bundled")), image, True)
    assert probability[rows, columns].mean() > 0.8 and probability[:, 100:].max() < 0.1


def test_no_threshold_keeps_a_hairline_whole_by_missing_it(monkeypatch):
    def sure_to_three_quarters(network, image):
        return torch.from_numpy(np.where(image[None, None, ..., 0] == 40, 1.1, -9).astype("f"))

    monkeypatch.setattr(scores, "predict", sure_to_three_quarters)
    assert scores._thresholds_keeping_hairline(None) == [0.3, 0.4, 0.5, 0.6, 0.7]


def test_averaged_weights_lie_between_the_rounds_and_have_new_statistics(renderer, monkeypatch):
    monkeypatch.setattr(training, "NORM_STEPS", 1)
    first, second = (load_network(find_model("bundled")) for _ in range(2))
    with torch.no_grad():
        second.classifier.weight += 1
    network = training.average_weights(
        first, second, training.load_batches(None, 0, range(1), device=torch.device("cpu"))
    )
    torch.testing.assert_close(network.classifier.weight, first.classifier.weight + 0.75)
    assert not torch.equal(network.body.top[1].running_mean, first.body.top[1].running_mean)
    assert not network.training
