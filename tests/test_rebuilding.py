"""The tool that rebuilds the bundled model."""

from dataclasses import replace

import click
import numpy as np
import pytest
import torch

from edgecrack.folders import find_model
from edgecrack.models.weights import load_network


def test_a_rerun_skips_a_finished_first_round_unless_its_settings_differ(
    tool, tmp_path, monkeypatch
):
    training, rounds = tool("bundled_training"), []

    def one_round(work, plan, checkpoint):
        rounds.append((plan.settings.epochs, plan.origin is not None))
        return load_network(find_model("bundled"))

    monkeypatch.setattr(training, "_round", one_round)
    for _ in range(2):
        training.train(tmp_path, training.SETTINGS)
    assert rounds == [(14, False), (21, True), (21, True)]
    with pytest.raises(click.ClickException, match="other settings"):
        training.train(tmp_path, replace(training.SETTINGS, epochs=1))


def test_no_threshold_keeps_a_hairline_whole_by_missing_it(tool, monkeypatch):
    def sure_to_three_quarters(network, image):
        return torch.from_numpy(np.where(image[None, None, ..., 0] == 40, 1.1, -9).astype("f"))

    scores = tool("bundled_scores")
    monkeypatch.setattr(scores, "predict", sure_to_three_quarters)
    assert scores._keeping_a_hairline_whole(None) == [0.3, 0.4, 0.5, 0.6, 0.7]
