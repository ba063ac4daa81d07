import numpy as np
import pytest
import torch

from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size
from tests.export.networks import stepped, traced

pytest.importorskip("edgecrack_runtime.engines.openvino")
from edgecrack_runtime.engines.openvino import OpenVinoEngine

SIZE = Size(512, 320)


@pytest.fixture(scope="module")
def engine():
    model = stepped("rift-t")
    with OpenVinoEngine(traced("rift-t").SerializeToString(), model.card, "fp32", False) as engine:
        engine.prepare(SIZE)
        yield engine


def test_no_group_norm_is_left_to_rearrange_its_tensor(engine):
    def norms(size):
        layers = engine._compile(size).get_runtime_model().get_ops()
        return sum(layer.get_rt_info()["layerType"].astype(str) == "MVN" for layer in layers)

    assert (norms(SIZE), norms(None)) == (0, 30)


@pytest.mark.parametrize(
    ("level", "contrast", "tolerance"),
    [(0, 1, 1e-4), (230, 0.02, 1e-3), (0, 0, 1e-2)],
    ids=["road", "fog", "lens cap"],
)
def test_the_logits_stay_pytorchs(engine, level, contrast, tolerance):
    image = (level + contrast * render_road(3, SIZE)[0]).astype(np.float32)
    with torch.inference_mode():
        network = stepped("rift-t").load().double()
        expected = network(torch.from_numpy(image).permute(2, 0, 1)[None].double())[0, 0].numpy()
    assert np.abs(engine.logits(image) - expected).max() < tolerance * np.abs(expected).max()
