"""The bundled model may be replaced, but not by a worse one. Raise these bars when it improves."""

from statistics import mean

import pytest

import edgecrack
from edgecrack.io.folders import BUNDLED
from edgecrack_runtime.sources.video import VideoSource
from edgecrack_runtime.store import open_model


@pytest.fixture(scope="module")
def segment():
    with edgecrack.Segmenter(engine="onnxruntime", precision="int8") as segmenter:
        yield segmenter


def test_it_is_small_and_has_learnt_from_no_benchmark():
    assert sum(file.stat().st_size for file in BUNDLED.iterdir()) < 5e6
    names = {each.name for each in open_model(BUNDLED).card.training_data}
    assert names == {"CracksAndPotholes", "crack-seg", "CrackSC", "SUT-Crack", "rendered scenes"}


def test_it_finds_the_cracks_of_rendered_scenes_and_little_else(tool, segment):
    match = tool("bundled_model.rendered_scores").score(segment)
    assert match.f1 > 0.685 and float(match.precision) > 0.735


@pytest.mark.slow
def test_it_ignores_the_trees_and_traffic_of_rendered_motorways(tool, segment):
    views = map(tool("bundled_model.scenes.sampling").render_motorway, range(30))
    assert mean((segment(picture).mask & beside).mean() for picture, beside in views) < 0.0003


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "split", "least"),
    [("DeepCrack", "test", 0.895), ("CrackForest", "all", 0.93), ("CrackMap", "all", 0.70)],
)
def test_it_works_on_roads_that_it_has_never_seen(real_data, name, split, least):
    assert (
        edgecrack.evaluate(real_data / name, split=split, precision="int8").centreline_f1 >= least
    )


@pytest.mark.slow
def test_it_has_almost_no_false_positives_on_an_uncracked_motorway(real_data, segment):
    with VideoSource(real_data / "video/dashcam.mp4", every=3) as source:
        assert mean(segment(frame.image).topology.crack_fraction for frame in source) < 0.00001
