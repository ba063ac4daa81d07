"""The bundled model's training, and the choice of its threshold."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace

import click
import numpy as np
import pytest
import torch

from edgecrack.io.folders import find_model
from edgecrack.models.weights import load_network
from tools.bundled_model import rebuild, scores, training
from tools.bundled_model.teacher import Teacher


@pytest.fixture
def renderer(monkeypatch):
    """Short epochs of one batch, whose images have a dark, labelled band left of the middle."""
    renderer = SimpleNamespace(asked_for=[], interrupted_at=None)
    images = np.full((64, 320, 320, 3), 150, np.uint8)
    counts = np.zeros((64, 160, 160), np.int8)
    images[:, :, 136:144], counts[:, :, 68:72], counts[:, :68] = 30, 4, -1

    def render_batch(library, labels, photo_share, seed, index):
        renderer.asked_for.append(index)
        if index == renderer.interrupted_at:
            raise KeyboardInterrupt
        return images, counts

    changes = {"BATCHES_PER_EPOCH": 2, "PREFILL_BATCHES": 1, "BUFFER_BATCHES": 2}
    for name, value in (changes | {"render_batch": render_batch, "cores": lambda: 1}).items():
        monkeypatch.setattr(training, name, value)
    monkeypatch.setattr(rebuild, "choose_device", lambda _: torch.device("cpu"))
    return renderer


def tiny(recipe, frozen_norm_epochs=0, **changes):
    settings = replace(recipe.settings, batch_size=2, crop=64, **changes)
    return replace(
        recipe, settings=settings, steps_per_batch=1, frozen_norm_epochs=frozen_norm_epochs
    )


def test_a_sampled_target_is_cropped_and_flipped_with_its_image(renderer):
    buffer = training.ReplayBuffer(torch.device("cpu"))
    buffer.add(*next(training.load_batches(None, training.STUDENT, range(1))))
    images, targets = buffer.sample(8, 64)
    assert ((images[:, 1:2, 8::2, ::2] < 80) == (targets[:, :, 4:] == 1)).all()
    assert (targets[:, :, :4] == -1).all() and targets[:, 0, 20, 4].sum() == 4


def test_a_rerun_resumes_from_the_last_epoch_unless_its_settings_differ(renderer, tmp_path):
    recipe = tiny(training.STUDENT, epochs=2)
    (tmp_path / "whole").mkdir()
    whole = rebuild.train_student(tmp_path / "whole", recipe, None)
    renderer.asked_for, renderer.interrupted_at = [], 3
    with pytest.raises(KeyboardInterrupt):
        rebuild.train_student(tmp_path, recipe, None)
    renderer.interrupted_at = None
    for _ in range(2):
        resumed = rebuild.train_student(tmp_path, recipe, None)
    assert renderer.asked_for == [0, 1, 2, 3, 2, 3, 4]
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())
    for other in (tiny(recipe, epochs=3), replace(recipe, from_sha256="another model")):
        with pytest.raises(click.ClickException, match="other settings"):
            rebuild.train_student(tmp_path, other, None)


def test_two_threads_give_the_gradient_of_one(renderer, monkeypatch):
    images, targets = 255 * torch.rand(1, 3, 16, 16), torch.rand(1, 1, 8, 8).round()
    buffer = SimpleNamespace(
        device=images.device,
        sample=lambda count, side: (images.repeat(count, 1, 1, 1), targets.repeat(count, 1, 1, 1)),
    )
    network, gradients = torch.nn.Conv2d(3, 1, 4, 4), []
    network.weight.data /= 100
    for threads in (1, 2):
        monkeypatch.setattr(training, "cores", lambda threads=threads: threads)
        with ThreadPoolExecutor(threads) as pool:
            training._backpropagate(network, buffer, training.STUDENT.settings, pool)
        gradients.append(network.weight.grad)
    torch.testing.assert_close(*gradients, rtol=0.02, atol=0.02 * gradients[0].abs().max().item())


def test_the_student_starts_from_the_network_that_it_is_given(renderer, tmp_path):
    start = load_network(find_model("bundled"))
    recipe = tiny(training.STUDENT, epochs=1, learning_rate=1e-5)
    network = rebuild.train_student(tmp_path, recipe, start)
    assert 1e-6 < (network.classifier.weight - start.classifier.weight).abs().max() < 1e-4


def test_the_student_ends_a_fifth_of_the_way_back_to_its_start(monkeypatch, tmp_path):
    def train(network, *_):
        network.classifier.bias.data += 5
        network.body.top[1].running_mean += 2.5

    monkeypatch.setattr(rebuild, "train", train)
    start = load_network(find_model("bundled"))
    end = rebuild.train_student(tmp_path, training.STUDENT, start)
    torch.testing.assert_close(end.classifier.bias, start.classifier.bias + 4)
    torch.testing.assert_close(end.body.top[1].running_mean, start.body.top[1].running_mean + 2)


def test_the_last_epochs_change_the_weights_and_not_the_norms_statistics(
    renderer, tmp_path, monkeypatch
):
    settled = []
    monkeypatch.setattr(training, "settle_norms", lambda net, *_: settled.append(deepcopy(net)))
    after = rebuild.train_student(tmp_path, tiny(training.STUDENT, 2, epochs=3), None)
    (before,) = settled
    assert not torch.equal(after.classifier.weight, before.classifier.weight)
    torch.testing.assert_close(dict(after.named_buffers()), dict(before.named_buffers()))
    assert before.body.top[1].num_batches_tracked == 2


def test_settled_norms_describe_the_scenes_whatever_they_held_before(renderer):
    norm = torch.nn.BatchNorm2d(3)
    norm.running_mean.fill_(-100)
    buffer = training.ReplayBuffer(torch.device("cpu"))
    buffer.add(*next(training.load_batches(None, training.STUDENT, range(1))))
    training.settle_norms(norm, buffer, 64)
    # An eighth of each crop is the dark band.
    assert norm.running_mean.tolist() == pytest.approx([(7 * 150 + 30) / 8] * 3, rel=0.03)


@pytest.mark.slow
def test_the_teachers_encoder_learns_slowly_and_its_first_stage_not_at_all(renderer, tmp_path):
    teacher, recipe = Teacher(pretrained=False), tiny(training.TEACHER, epochs=1)
    before = {name: each.clone() for name, each in teacher.state_dict().items()}
    training.train(teacher, teacher.optimizer(0), recipe, tmp_path / "teacher.pt")

    def moved(part):
        after = teacher.state_dict()
        return max((after[name] - before[name]).abs().max() for name in before if part in name)

    assert moved("stages_0") == 0 < moved("stages_2") < 0.3 * moved("refine")


def test_the_teachers_views_are_scaled_and_mirrored_back():
    class SeesDarkness(Teacher):
        def __init__(self):
            torch.nn.Module.__init__(self)
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def forward(self, image):
            return (100 - torch.nn.functional.avg_pool2d(image[:, :1], 2)) / 5

    image = np.full((150, 200, 3), 160, np.uint8)
    image[20:70, 40:52] = 30
    probability = SeesDarkness().predict(image, (0.5, 1.25))
    assert probability[23:67, 43:49].min() > 0.95 and probability[:, 58:].max() < 0.05


def test_the_threshold_is_the_best_on_validation_whatever_is_found_in_unknown_pixels(monkeypatch):
    probability, cracks, unknown = np.full((64, 64), 0.01), *np.zeros((2, 64, 64), bool)
    probability[10], probability[30], probability[50] = 0.55, 0.45, 0.9
    cracks[10] = unknown[50] = True
    logits = torch.from_numpy(probability).logit()[None, None]
    monkeypatch.setattr(scores, "predict", lambda *_: logits)
    sets = {"one": [(np.zeros((64, 64, 3), np.uint8), cracks, unknown)]}
    chosen = scores.choose_threshold(None, find_model("bundled").card.preprocessing, sets)
    assert chosen == (0.5, {"one": {"centreline_f1": 1.0}})
