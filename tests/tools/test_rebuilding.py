"""The tool that rebuilds the bundled model."""

from copy import deepcopy
from dataclasses import replace

import click
import numpy as np
import pytest
import torch

from edgecrack.io.folders import find_model
from edgecrack.models.weights import load_network


@pytest.fixture
def training(tool, monkeypatch):
    """Short epochs of one lot, whose pictures have a dark, labelled band left of the middle."""
    training, asked_for = tool("bundled_model.training"), []
    pictures = np.full((64, 320, 320, 3), 150, np.uint8)
    counts = np.zeros((64, 160, 160), np.int8)
    pictures[:, :, 40:48], counts[:, :, 20:24], counts[:, :8] = 30, 4, -1

    def lot(library, seed, number):
        asked_for.append(number)
        if number == training.interrupted_at:
            raise KeyboardInterrupt
        return pictures, counts

    changes = {"LOTS_IN_AN_EPOCH": 2, "LOTS_TO_BEGIN_WITH": 1, "lot": lot, "cores": lambda: 1}
    for name, value in (changes | {"asked_for": asked_for, "interrupted_at": None}).items():
        monkeypatch.setattr(training, name, value, raising=False)
    monkeypatch.setattr(training, "choose_device", lambda _: torch.device("cpu"))
    monkeypatch.setattr(tool("bundled_model.learner"), "LOTS_ON_A_SHELF", 2)
    return training


def test_a_drawn_label_is_mirrored_with_its_picture(tool, training):
    shelf = tool("bundled_model.learner").Shelf(torch.device("cpu"))
    shelf.put(*next(training.lots(None, 0, range(1), shelf.device)))
    images, targets = shelf.draw(8)
    assert ((images[:, 1:2, 16::2, ::2] < 80) == (targets[:, :, 8:] == 1)).all()
    assert (targets[:, :, :8] == -1).all() and targets[:, 0, 80, 20].sum() == 4


def test_a_rerun_goes_on_from_the_last_epoch_unless_its_settings_differ(training, tmp_path):
    course = training.Course(replace(training.SECOND.settings, epochs=2, batch_size=2), 1)
    training.interrupted_at = 3
    with pytest.raises(KeyboardInterrupt):
        training.train(course, None, tmp_path)
    training.interrupted_at = None
    for _ in range(2):
        network = training.train(course, None, tmp_path)
    assert training.asked_for == [0, 1, 2, 3, 2, 3, 4]
    assert network.body.top[1].num_batches_tracked == 4
    with pytest.raises(click.ClickException, match="other settings"):
        training.train(course.shortened(0.5), None, tmp_path)


def test_a_restored_learner_keeps_its_momentum_and_follows_the_schedule(tool, training):
    learning, settings = (
        tool("bundled_model.learner"),
        replace(training.SECOND.settings, batch_size=2),
    )
    shelf = learning.Shelf(torch.device("cpu"))
    shelf.put(*next(training.lots(None, 0, range(1), shelf.device)))
    first, second = (learning.Learner(settings, shelf) for _ in range(2))
    first.step(1e-3)
    second.restore(deepcopy(first.state()))
    for learner in first, second:
        torch.manual_seed(0)
        learner.step(1e-4)
    torch.testing.assert_close(second.network.state_dict(), first.network.state_dict())


def test_a_round_starts_from_the_network_that_it_is_given(training, tmp_path):
    settings = replace(training.SECOND.settings, epochs=1, batch_size=2, learning_rate=1e-5)
    start = load_network(find_model("bundled"))
    network = training.train(training.Course(settings, 1), None, tmp_path, start)
    moved = (network.classifier.weight - start.classifier.weight).abs().max()
    assert 0 < moved < 1e-4


def test_the_teacher_sees_a_crack_where_it_is(tool):
    image = np.random.default_rng(0).normal(140, 3, (150, 200, 3)).astype(np.uint8)
    rows = np.arange(150)
    columns = (40 + np.random.default_rng(0).normal(0, 0.9, 150).cumsum()).astype(int)
    for offset in (-1, 0, 1):
        image[rows, columns + offset] = 40
    opinion = tool("bundled_model.training").opinion(
        load_network(find_model("bundled")), image, True
    )
    assert opinion[rows, columns].mean() > 0.8 and opinion[:, 100:].max() < 0.1


def test_no_threshold_keeps_a_hairline_whole_by_missing_it(tool, monkeypatch):
    def sure_to_three_quarters(network, image):
        return torch.from_numpy(np.where(image[None, None, ..., 0] == 40, 1.1, -9).astype("f"))

    scores = tool("bundled_model.scores")
    monkeypatch.setattr(scores, "predict", sure_to_three_quarters)
    assert scores._keeping_a_hairline_whole(None) == [0.3, 0.4, 0.5, 0.6, 0.7]


def test_a_blend_lies_between_its_rounds_and_has_statistics_of_its_own(tool, training, monkeypatch):
    blending = tool("bundled_model.training")
    monkeypatch.setattr(blending, "BATCHES", 1)
    first, second = (load_network(find_model("bundled")) for _ in range(2))
    with torch.no_grad():
        second.classifier.weight += 1
    network = blending.blend(first, second, training.lots(None, 0, range(1), torch.device("cpu")))
    torch.testing.assert_close(network.classifier.weight, first.classifier.weight + 0.75)
    assert not torch.equal(network.body.top[1].running_mean, first.body.top[1].running_mean)
    assert not network.training
