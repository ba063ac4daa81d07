"""The bundled model's training data: the public datasets, their labels and the scenes."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from edgecrack.io.folders import find_model
from edgecrack.models import Network
from edgecrack.models.weights import load_network, save_model
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.card import TrainingData
from tools.bundled_model import labels, library, rebuild, scores, training
from tools.bundled_model.datasets import CrackSC, Datasets, Roads, SutCrack, Walls
from tools.bundled_model.scenes import (
    camera,
    compose,
    distractors,
    photographs,
    sampling,
    shadows,
    surroundings,
)
from tools.bundled_model.scenes.canvas import Canvas, Label, Rng, View, dilate

UNKNOWN, CRACK, HARD_NEGATIVE, REAL_CRACK = 2, 3, 4, 5
DOWN = np.array([0, 1], np.int32)
WAVE = np.array([[x, 300 + 25 * np.sin(x / 20)] for x in range(100, 500)], np.int32)


def pavement(height=640, width=640):
    return np.random.default_rng(0).normal(140, 3, (height, width, 1)).astype(np.uint8).repeat(3, 2)


def drawn(path, thickness, shape=(640, 640)):
    return cv2.polylines(np.zeros(shape, np.uint8), [path], False, 1, thickness) > 0


@pytest.fixture
def public_sets(tmp_path):
    """Three road frames, two copies of a wall and a few of asphalt, laid out as published."""
    image, crack = pavement(), drawn(WAVE, 2)
    image[crack] = 50
    for section in ("386RS289112", "080BDF0090", "020BDF0070"):
        frame = tmp_path / "roads" / f"1_RS_386_{section}_1"
        frame.mkdir(parents=True)
        cv2.imwrite(str(frame / f"{frame.name}_RAW.jpg"), image)
        for kind, mask in (("CRACK", crack), ("LANE", crack | True), ("POTHOLE", crack & False)):
            cv2.imwrite(str(frame / f"{frame.name}_{kind}.png"), 255 * mask.astype(np.uint8))
    outline = np.concatenate([WAVE - 9 * DOWN, WAVE[::-1] + 9 * DOWN]) / 640
    for kind in ("images", "labels"):
        (tmp_path / "walls/train" / kind).mkdir(parents=True)
    for copy in ("wall.rf.a", "wall.rf.b"):
        cv2.imwrite(str(tmp_path / f"walls/train/images/{copy}.jpg"), image)
        (tmp_path / f"walls/train/labels/{copy}.txt").write_text(
            " ".join(map(str, [0, *outline.flat]))
        )
    for name, numbers in (("CrackSC", (159, 160, 161, 188)), ("SUT-Crack", (1, 130))):
        for kind, picture in (("images", image), ("masks", 255 * crack.astype(np.uint8))):
            (tmp_path / name / kind).mkdir(parents=True)
            for number in numbers:
                cv2.imwrite(str(tmp_path / name / kind / f"{number}.bmp"), picture)
    asphalt = CrackSC(tmp_path / "CrackSC"), SutCrack(tmp_path / "SUT-Crack")
    return Datasets(Roads(tmp_path / "roads"), Walls(tmp_path / "walls"), *asphalt)


@pytest.fixture
def photos(public_sets, tmp_path):
    library.write_library(public_sets, tmp_path)
    return tmp_path


def test_nothing_held_out_and_no_copy_or_neighbour_of_a_test_image_is_trained_on(public_sets):
    trained = [file.name for each in public_sets for file in each.files("train")]
    assert trained == ["1_RS_386_386RS289112_1_RAW.jpg", "wall.rf.b.jpg", "159.bmp", "1.bmp"]
    assert [file.stem for file in public_sets.crack_sc.files("test")] == ["161"]


@pytest.mark.slow
def test_a_fifth_of_crack_sc_is_for_testing_and_shares_no_pavement_with_the_rest(real_data):
    dataset, sift = CrackSC(real_data / "CrackSC"), cv2.SIFT_create(400)

    def describe(file):
        return sift.detectAndCompute(dataset.image(file), None)[1]

    def matches(first, second):
        pairs = cv2.BFMatcher().knnMatch(first, second, 2)
        return sum(best.distance < 0.6 * other.distance for best, other in pairs)

    test, train = ({f.stem: describe(f) for f in dataset.files(s)} for s in ("test", "train"))
    assert len(test) == 197 // 5
    assert matches(train["131"], train["245"]) > 100
    assert max(matches(one, other) for one in test.values() for other in train.values()) < 15


def test_a_teacher_that_sees_nothing_casts_doubt_only_on_the_walls_labels(public_sets, photos):
    blind = SimpleNamespace(predict=lambda image, scales: np.zeros(image.shape[:2]))
    library.write_library(public_sets, photos, blind)
    for key in public_sets._fields:
        (label,) = np.load(photos / f"{key}.distilled.npy")
        expected = UNKNOWN if key == "walls" else REAL_CRACK
        assert (label[WAVE[:, 1], WAVE[:, 0]] == expected).mean() > 0.95


@pytest.mark.slow
def test_workers_render_batches_after_the_library_has_been_built(photos, monkeypatch):
    monkeypatch.setattr(training, "cores", lambda: 2)
    monkeypatch.setattr(training, "DataLoader", partial(training.DataLoader, timeout=120))
    ((images, _),) = training.load_batches(photos, training.TEACHER, range(1))
    assert images.shape == (64, 320, 320, 3)


@pytest.fixture
def run_rebuild(public_sets, tmp_path, monkeypatch):
    monkeypatch.setattr(rebuild.torch, "set_num_threads", lambda _: None)
    folders = {"roads": "roads", "walls": "walls", "data": ".", "work": "work"}
    options = [f"--{name}={tmp_path / folder}" for name, folder in folders.items()]
    return lambda start: CliRunner().invoke(
        rebuild.main, [*options, "--install", f"--from={start}"]
    )


def test_a_student_may_not_start_from_a_model_that_learnt_from_a_benchmark(run_rebuild, tmp_path):
    bundled = find_model("bundled")
    card = replace(bundled.card, training_data=(TrainingData("CrackMap", 20),))
    save_model(tmp_path, load_network(bundled), card)
    result = run_rebuild(tmp_path)
    assert result.exit_code == 1 and "learnt from data that" in result.output


def test_a_student_may_not_start_from_a_deeper_model(run_rebuild, tmp_path):
    card = find_model("bundled").card
    deeper = replace(card.architecture, settings={"depths": [1, 2, 2, 2]})
    save_model(tmp_path, Network(deeper, card.preprocessing), replace(card, architecture=deeper))
    result = run_rebuild(tmp_path)
    assert result.exit_code == 1 and "the student's architecture" in result.output


@pytest.mark.slow
def test_the_rebuild_installs_an_exported_model_whose_card_says_how_it_was_made(
    run_rebuild, tmp_path, monkeypatch
):
    scenes = {"rendered": map(sampling.render_test_scene, range(8))}
    (installed := tmp_path / "installed").mkdir()
    replaced = {
        "label_photographs": lambda *_: None,
        "train": lambda *_: None,
        "validation_sets": lambda *_: scenes,
        "score_test_sets": lambda *_, **__: {},
        "render_test_scene": lambda seed: render_road(seed, Size(672, 384)),
        "BUNDLED": installed,
    }
    for name, value in replaced.items():
        monkeypatch.setattr(rebuild, name, value)
    result = run_rebuild("bundled")
    assert result.exit_code == 0, result.output
    model = find_model(installed)
    assert set(model.onnx_files) == {"fp32", "fp16", "int8"}
    assert [each.images for each in model.card.training_data[:4]] == [1, 1, 1, 1]
    assert model.card.training["from_sha256"] == find_model("bundled").card.weights_sha256
    assert model.card.training["teacher"]["encoder"] == "timm/convnext_tiny.fb_in22k"

    (installed / "model.json").unlink()
    monkeypatch.setattr(rebuild, "choose_threshold", lambda *_: (0.5, {}))
    monkeypatch.setattr(rebuild.edgecrack, "export", lambda *_, **__: SimpleNamespace(passed=False))
    assert "Nothing was installed" in run_rebuild("bundled").output
    assert not (installed / "model.json").exists()


def test_lanes_are_scored_by_their_cracks_or_else_by_their_flagged_share(public_sets):
    def segment(image):
        return SimpleNamespace(mask=image[..., 0] < 90)

    roads = public_sets.roads
    assert scores.score_lanes(segment, roads, "test")["centreline_f1"] > 0.99
    (label,) = roads.folder.glob("*020BDF0070*/*CRACK.png")
    cv2.imwrite(str(label), np.zeros((640, 640), np.uint8))
    flagged = scores.score_lanes(segment, roads, "test")["crack_free_flagged"]
    assert flagged == pytest.approx(drawn(WAVE, 2).mean(), rel=0.1)


def test_a_batch_depends_only_on_its_seed_and_index(photos, monkeypatch):
    monkeypatch.setattr(sampling, "SCENES_PER_BATCH", 8)
    monkeypatch.setattr(cv2, "setNumThreads", lambda _: None)
    first, other, again = (
        sampling.render_batch(photos, library.CLEANED, 0.3, 0, number) for number in (5, 6, 5)
    )
    assert all(map(np.array_equal, first, again)) and not np.array_equal(first[0], other[0])
    images, counts = first
    assert (images.shape, counts.shape) == ((16, 320, 320, 3), (16, 160, 160))
    assert set(np.unique(counts[counts > 0])) == {1, 2, 3, 4}


def test_a_crack_that_only_the_teacher_finds_in_asphalt_is_unknown():
    crack, other = drawn(WAVE, 1), drawn(WAVE + 200 * DOWN, 3)
    label = labels.asphalt_label(crack, 0.9 * other)
    assert (label[crack] == REAL_CRACK).all() and (label[other] == UNKNOWN).all()
    assert 2 < (label == REAL_CRACK).sum() / crack.sum() < 4


def test_an_erased_crack_is_gone_or_unknown_and_its_shade_stays():
    crack, image = drawn(WAVE, 5), pavement()
    image[:, 300:] //= 2
    shaded = image.copy()
    image[crack] = 10
    view = View.from_camera(Size(640, 640))
    canvas = Canvas.from_image(image, REAL_CRACK * crack.astype(np.uint8), view)
    photographs.erase_cracks(canvas, Rng(0))
    known = canvas.label == Label.PAVEMENT
    known[:, 190:410] = False  # The shadow's edge may be copied too.
    assert canvas.label.max() <= UNKNOWN and known[crack].mean() > 0.25
    assert np.abs(canvas.planes[1] - shaded[..., 1])[known].max() < 25


def test_a_birds_eye_view_is_blurred_along_the_road_and_keeps_a_crack_in_its_place():
    view, crack = View.from_camera(Size(320, 320)), drawn(WAVE - (100, 150), 7, (320, 320))
    image = np.random.default_rng(0).normal(140, 25, (320, 320, 1)).astype(np.uint8).repeat(3, 2)
    image[crack] = 10
    for seed in range(3):
        canvas = Canvas.from_image(image, CRACK * crack.astype(np.uint8), view)
        grey = camera.birds_eye_view(canvas, Rng(seed)).planes[1]
        along, across = (np.abs(np.diff(grey[:100], axis=axis)).mean() for axis in (0, 1))
        assert along < 0.9 * across and grey[crack].mean() < 90


def test_a_birds_eye_view_shows_no_crack_where_the_label_has_pavement():
    crack = np.zeros((320, 320), bool)
    crack[:, 20:28] = crack[:, 290:298] = True
    image, view = (
        np.where(crack[..., None], 10, pavement(320, 320)),
        View.from_camera(Size(320, 320)),
    )
    for seed in range(12):
        canvas = Canvas.from_image(image, CRACK * crack.astype(np.uint8), view)
        seen = camera.birds_eye_view(canvas, Rng(seed))
        assert seen.planes[1][~dilate(seen.label > 0, 8)].min() > 90


@pytest.mark.parametrize("add", [distractors.lettering, distractors.stains])
def test_a_real_crack_under_pale_paint_is_unknown(add):
    view, labels_left = View.from_camera(Size(256, 256)), []
    for seed in range(100):
        canvas = Canvas(np.zeros((3, 256, 256), "f"), np.full((256, 256), REAL_CRACK, "u1"), view)
        add(canvas, Rng(seed))
        labels_left += canvas.label[canvas.planes.min(axis=0) > 135].tolist()
    assert len(labels_left) > 100 and REAL_CRACK not in labels_left


def test_a_wide_polygon_is_narrowed_to_its_crack():
    image, crack, polygon = pavement(), drawn(WAVE, 3), drawn(WAVE, 21)
    image[crack] = 50
    label = labels.wall_label(image, polygon)
    assert (label[crack] == REAL_CRACK).mean() > 0.9
    assert (label == REAL_CRACK).sum() < 1.5 * crack.sum()
    assert (label[polygon] >= UNKNOWN).all() and not label[:200].any()


def test_dashes_are_joined_and_a_crack_outside_the_lane_is_unknown():
    image, crack, outside = pavement(), drawn(WAVE, 2), drawn(WAVE + 250 * DOWN, 2)
    image[crack | outside] = 50
    dashes, lane = crack & (np.arange(640) % 16 < 11), np.zeros_like(crack)
    lane[:450] = True
    label = labels.road_label(image, (dashes, lane, crack & False))
    assert (label[drawn(WAVE, 1) & ~dashes] == REAL_CRACK).mean() > 0.9
    assert (label[outside] == UNKNOWN).all()


def test_a_teacher_joins_dashes_and_is_overruled_elsewhere_in_the_lane():
    crack, unlabelled, outside = (drawn(WAVE + rows * DOWN, 3) for rows in (0, -200, 250))
    probability = 0.9 * (crack | outside) + 0.6 * unlabelled
    dashes, none = crack & (np.arange(640) % 16 < 9), crack & False
    lane = none | (np.arange(640)[:, None] < 450)
    label = labels.road_label(pavement(), (dashes, lane, none), probability)
    assert (label[drawn(WAVE, 1)] == REAL_CRACK).mean() > 0.95
    assert (label[~drawn(WAVE, 9)] != REAL_CRACK).all()
    assert (label[unlabelled] == HARD_NEGATIVE).all() and (label[outside] == UNKNOWN).all()
    sure = labels.road_label(pavement(), (none, lane, none), 1.0 * unlabelled)
    assert (sure[unlabelled] == UNKNOWN).all()


def test_a_teacher_narrows_a_polygon_and_cannot_overrule_it():
    image, crack, missed = pavement(), drawn(WAVE, 3), drawn(WAVE + 200 * DOWN, 3)
    minor, speck = drawn(WAVE - 200 * DOWN, 3), drawn(WAVE[:8] - 100 * DOWN, 3)
    image[crack | missed] = 50
    polygons = drawn(WAVE, 21) | drawn(WAVE + 200 * DOWN, 21)
    probability = 0.9 * (crack | minor | speck)
    label = labels.wall_label(image, polygons, probability)
    assert (label[drawn(WAVE, 1)] == REAL_CRACK).all()
    assert (label[~drawn(WAVE, 7)] != REAL_CRACK).all() and (label[missed | minor] == UNKNOWN).all()
    assert (label[speck] == HARD_NEGATIVE).all()


def test_a_wall_crack_keeps_its_width_where_the_teacher_draws_it_wider():
    image, crack, polygons = pavement(), drawn(WAVE, 3), drawn(WAVE, 21)
    image[crack] = 50
    label = labels.wall_label(image, polygons, 0.9 * drawn(WAVE, 7))
    assert (label[drawn(WAVE, 1)] == REAL_CRACK).all()
    assert (label[drawn(WAVE, 11) & ~drawn(WAVE, 5)] == Label.PAVEMENT).mean() > 0.95


def test_a_pasted_crack_darkens_only_the_pavement():
    crack = drawn(WAVE, 5)
    view = View.from_camera(Size(640, 640))
    wall = np.where(crack[..., None], 40, pavement() + 70)
    source = Canvas.from_image(wall, REAL_CRACK * crack.astype(np.uint8), view)
    road = Canvas.from_image(pavement(), np.zeros((640, 640), np.uint8), view)
    road.label[:, 300:] = Label.OTHER
    photographs.paste_cracks(source, road, Rng(0))
    for found in (road.planes[1] < 100, road.label == CRACK):
        assert (found[:, :295] == crack[:, :295]).all() and not found[:, 305:].any()


def test_nearly_every_labelled_crack_is_darker_than_the_pavement_beside_it():
    darker = []
    for number in range(30):
        image, crack, unknown = sampling.render_test_scene(number)
        if crack.sum() > 200:
            beside = (cv2.dilate(crack.view(np.uint8), np.ones((9, 9))) > 0) & ~crack & ~unknown
            darker.append(image[crack].mean() < image[beside].mean())
    assert 12 < len(darker) < 30 and np.mean(darker) > 0.8


def test_no_rendered_crack_is_so_wide_that_it_would_pass_for_a_shadow():
    widest_px = []
    for kind in (compose._digital_zoom, compose.motorway_scene):
        for seed in range(60):
            crack = kind(Rng(seed), sampling.CROP, None).label == CRACK
            inside = cv2.distanceTransform(np.pad(crack, 1).view(np.uint8), cv2.DIST_L2, 3)
            widest_px.append(2 * inside.max())
    assert 60 < max(widest_px) < 170  # In places, a crack is well over its mean width.


def test_a_crop_that_is_going_to_be_enlarged_is_not_zoomed_too(photos):
    stack = photographs.Library(photos, library.CLEANED).sut
    for seed in range(4):
        given, plain = (stack.random_crop(Rng(seed), Size(80, 80), None, z) for z in (4.5, 1))
        assert np.array_equal(given.planes, plain.planes)


def test_a_crack_that_cannot_be_seen_is_unknown():
    label = CRACK * drawn(WAVE, 3).astype(np.uint8)
    image = pavement()
    image[:, :300][label[:, :300] > 0] = 30
    _, relabelled = camera.simulate_camera(image, label, Rng(1))
    assert (relabelled[:, :280] == label[:, :280]).all() and not (
        relabelled[:, 340:] == CRACK
    ).any()


def test_a_pale_crack_stays_labelled_and_so_does_any_real_one():
    crack = drawn(WAVE, 3)
    for value, grey in ((CRACK, 210), (REAL_CRACK, 140)):
        image = np.where(crack[..., None], np.uint8(grey), pavement())
        _, label = camera.simulate_camera(image, value * crack.astype(np.uint8), Rng(1))
        assert ((label == CRACK) == crack).all()


def test_a_landscape_hides_the_cracks_behind_it():
    view = View.from_camera(Size(256, 256))
    for seed in range(8):
        each = Canvas.from_image(pavement(256, 256), np.full((256, 256), CRACK, np.uint8), view)
        surroundings.add_landscape(each, Rng(seed), 80)
        assert each.label[:80].max() < UNKNOWN and (each.label[-40:] == CRACK).all()


def test_no_distractor_or_shadow_is_labelled_as_crack():
    view = View.from_camera(Size(256, 256))
    kinds = distractors.STAINING | distractors.COVERING | distractors.ON_TOP
    for add in (*kinds, shadows.add_shadow):
        each = Canvas.from_image(pavement(256, 256), np.zeros((256, 256), np.uint8), view)
        for seed in range(4):
            add(each, Rng(seed))
        assert np.abs(each.planes - 140).max() > 25 and each.label.max() < UNKNOWN, add.__name__


def test_a_patch_hides_the_label_of_a_crack_that_it_covers():
    crack = drawn(WAVE, 5)
    view, labels_left = View.from_camera(Size(640, 640)), []
    for seed in range(4):
        image = np.where(crack[..., None], 0, pavement())
        canvas = Canvas.from_image(image, CRACK * crack.astype(np.uint8), view)
        distractors.patch(canvas, Rng(seed))
        hidden = crack & (canvas.to_rgb().mean(axis=2) > 130)
        labels_left += canvas.label[hidden].tolist()
    assert len(labels_left) > 300 and labels_left.count(CRACK) < 0.02 * len(labels_left)
