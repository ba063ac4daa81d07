"""The bundled model's training data."""

from functools import partial

import cv2
import numpy as np
import pytest
import torch

from edgecrack_runtime.arrays import Size

UNKNOWN, CRACK, LOOK_ALIKE = 2, 3, 4
DOWN = np.array([0, 1], np.int32)
WAVE = np.array([[x, 300 + 25 * np.sin(x / 20)] for x in range(100, 500)], np.int32)


def pavement(height=640, width=640):
    return np.random.default_rng(0).normal(140, 3, (height, width, 1)).astype(np.uint8).repeat(3, 2)


def drawn(path, thickness, shape=(640, 640)):
    return cv2.polylines(np.zeros(shape, np.uint8), [path], False, 1, thickness) > 0


@pytest.fixture
def public_sets(tmp_path):
    """A frame of each of three road sections and two copies of a wall, laid out as published."""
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
    return tmp_path / "roads", tmp_path / "walls", tmp_path / "work"


def test_no_held_out_section_and_no_copy_is_trained_on(tool, public_sets):
    sources = tool("bundled_model.scenes.sources")
    sources.gather(*public_sets)
    library = sources.open_library(public_sets[2])
    assert (len(library.roads), len(library.walls)) == (1, 1)
    assert [frame.name for frame in sources.road_frames(public_sets[0], "train")] == [
        "1_RS_386_386RS289112_1"
    ]


def test_a_teacher_that_sees_nothing_leaves_no_crack_in_the_library(tool, public_sets):
    tool("bundled_model.scenes.sources").gather(
        *public_sets, lambda image, _: np.zeros(image.shape[:2])
    )
    for name in ("roads", "walls"):
        (label,) = np.load(public_sets[2] / f"{name}.npy")[..., 3]
        assert (label[WAVE[:, 1], WAVE[:, 0]] == UNKNOWN).all()


@pytest.mark.slow
def test_workers_render_lots_after_the_library_has_been_gathered(tool, public_sets, monkeypatch):
    training = tool("bundled_model.training")
    tool("bundled_model.scenes.sources").gather(*public_sets)
    monkeypatch.setattr(training, "cores", lambda: 8)
    monkeypatch.setattr(training, "DataLoader", partial(training.DataLoader, timeout=120))
    ((pictures, _),) = training.lots(public_sets[2], 0, range(1), torch.device("cpu"))
    assert pictures.shape == (64, 320, 320, 3)


def test_a_lot_depends_on_its_seed_and_number_alone(tool, public_sets, monkeypatch):
    lots, work = tool("bundled_model.scenes.lots"), public_sets[2]
    tool("bundled_model.scenes.sources").gather(*public_sets)
    monkeypatch.setattr(lots, "SCENES_IN_A_LOT", 8)
    monkeypatch.setattr(cv2, "setNumThreads", lambda _: None)
    first, other, again = (lots.lot(work, 0, number) for number in (5, 6, 5))
    assert all(map(np.array_equal, first, again)) and not np.array_equal(first[0], other[0])
    pictures, counts = first
    assert (pictures.shape, counts.shape) == ((16, 320, 320, 3), (16, 160, 160))
    assert set(np.unique(counts[counts > 0])) == {1, 2, 3, 4}


def test_a_wide_polygon_teaches_the_width_of_its_crack(tool):
    image, crack, polygon = pavement(), drawn(WAVE, 3), drawn(WAVE, 21)
    image[crack] = 50
    label = tool("bundled_model.scenes.labels").trusted_on_a_wall(image, polygon)
    assert (label[crack] == CRACK).mean() > 0.9
    assert (label == CRACK).sum() < 1.5 * crack.sum()
    assert (label[polygon] >= UNKNOWN).all() and not label[:200].any()


def test_dashes_teach_a_whole_crack_and_one_outside_the_lane_teaches_nothing(tool):
    image, crack, outside = pavement(), drawn(WAVE, 2), drawn(WAVE + 250 * DOWN, 2)
    image[crack | outside] = 50
    dashes, lane = crack & (np.arange(640) % 16 < 11), np.zeros_like(crack)
    lane[:450] = True
    label = tool("bundled_model.scenes.labels").trusted_on_a_road(
        image, dashes, lane, crack & False
    )
    assert (label[drawn(WAVE, 1) & ~dashes] == CRACK).mean() > 0.9
    assert (label[outside] == UNKNOWN).all()


def test_a_teacher_joins_dashes_and_is_overruled_only_in_a_sound_lane(tool):
    agreed = tool("bundled_model.scenes.second_opinion").agreed_on_a_road
    crack, passed_over, outside = (drawn(WAVE + rows * DOWN, 3) for rows in (0, -200, 250))
    opinion = 0.9 * (crack | passed_over | outside)
    dashes, lane, none = crack & (np.arange(640) % 40 < 15), crack & False, crack & False
    lane[:450] = True
    cracked, sound = (agreed(opinion, each, lane, none) for each in (dashes, none))
    assert ((cracked == CRACK) == crack).all() and (cracked[passed_over | outside] == UNKNOWN).all()
    assert (sound[crack | passed_over] == LOOK_ALIKE).all() and (sound[outside] == UNKNOWN).all()


def test_a_teacher_narrows_a_polygon_and_cannot_overrule_it(tool):
    image, crack, missed = pavement(), drawn(WAVE, 3), drawn(WAVE + 200 * DOWN, 3)
    lesser, speck = drawn(WAVE - 200 * DOWN, 3), drawn(WAVE[:8] - 100 * DOWN, 3)
    image[crack | missed] = 50
    polygons = drawn(WAVE, 21) | drawn(WAVE + 200 * DOWN, 21)
    opinion = 0.9 * (crack | lesser | speck)
    label = tool("bundled_model.scenes.second_opinion").agreed_on_a_wall(opinion, image, polygons)
    assert ((label == CRACK) == crack).all() and (label[missed | lesser] == UNKNOWN).all()
    assert (label[speck] == LOOK_ALIKE).all()


def test_a_transplanted_crack_darkens_the_pavement_alone(tool):
    canvas, crack = tool("bundled_model.scenes.canvas"), drawn(WAVE, 5)
    view = canvas.View.of(Size(640, 640), 1, np.inf, 0, 0)
    wall = np.where(crack[..., None], 40, pavement() + 70)
    donor = canvas.Canvas.of(wall, CRACK * crack.astype(np.uint8), view)
    road = canvas.Canvas.of(pavement(), np.zeros((640, 640), np.uint8), view)
    road.label[:, 300:] = canvas.Is.SOMETHING_ELSE
    tool("bundled_model.scenes.photographs").transplant(
        donor, road, tool("bundled_model.scenes.chance").Chance(0)
    )
    for found in (road.planes[1] < 100, road.label == CRACK):
        assert (found[:, :295] == crack[:, :295]).all() and not found[:, 305:].any()


def test_a_labelled_crack_is_darker_than_the_pavement_beside_it(tool):
    cracked = 0
    for number in range(30):
        image, crack, unknown = tool("bundled_model.scenes.exam").question(number)
        if crack.sum() > 200:
            beside = (cv2.dilate(crack.view(np.uint8), np.ones((9, 9))) > 0) & ~crack & ~unknown
            assert image[crack].mean() < image[beside].mean()
            cracked += 1
    assert 15 < cracked < 30


def test_a_crack_that_cannot_be_seen_is_unknown(tool):
    label = CRACK * drawn(WAVE, 3).astype(np.uint8)
    image = pavement()
    image[:, :300][label[:, :300] > 0] = 30
    _, taken = tool("bundled_model.scenes.optics").photograph(
        image, label, tool("bundled_model.scenes.chance").Chance(1)
    )
    assert (taken[:, :280] == label[:, :280]).all() and not (taken[:, 340:] == CRACK).any()


def test_a_landscape_hides_the_cracks_behind_it(tool):
    canvas = tool("bundled_model.scenes.canvas")
    view = canvas.View.of(Size(256, 256), 1, np.inf, 0, 0)
    for seed in range(8):
        each = canvas.Canvas.of(pavement(256, 256), np.full((256, 256), CRACK, np.uint8), view)
        tool("bundled_model.scenes.landscape").add_landscape(
            each, tool("bundled_model.scenes.chance").Chance(seed), 80
        )
        assert each.label[:80].max() < UNKNOWN and (each.label[-40:] == CRACK).all()


def test_no_marking_or_shadow_is_labelled_as_crack(tool):
    canvas, markings = tool("bundled_model.scenes.canvas"), tool("bundled_model.scenes.markings")
    view = canvas.View.of(Size(256, 256), 1, np.inf, 0, 0)
    others = (
        *tool("bundled_model.scenes.blemishes").BLEMISHES,
        tool("bundled_model.scenes.shadows").add_shadow,
    )
    for add in (*markings.UNDER_CRACKS, *markings.OVER_CRACKS, *others):
        each = canvas.Canvas.of(pavement(256, 256), np.zeros((256, 256), np.uint8), view)
        for seed in range(4):
            add(each, tool("bundled_model.scenes.chance").Chance(seed))
        assert np.abs(each.planes - 140).max() > 25 and each.label.max() < UNKNOWN, add.__name__


def test_an_overlay_hides_the_label_of_a_crack_that_it_covers(tool):
    canvases, crack = tool("bundled_model.scenes.canvas"), drawn(WAVE, 5)
    view, covered = canvases.View.of(Size(640, 640), 1, np.inf, 0, 0), 0
    for seed in range(4):
        picture = np.where(crack[..., None], 0, pavement())
        canvas = canvases.Canvas.of(picture, CRACK * crack.astype(np.uint8), view)
        tool("bundled_model.scenes.blemishes").step(
            canvas, tool("bundled_model.scenes.chance").Chance(seed)
        )
        hidden = crack & (canvas.picture().mean(axis=2) > 130)
        assert not (canvas.label[hidden] == CRACK).any()
        covered += hidden.sum()
    assert covered > 100
