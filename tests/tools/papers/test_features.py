from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size
from tests.export.networks import stepped
from tools.papers import features


@pytest.fixture
def crack():
    image, mask = render_road(3, Size(256, 192))
    Image.fromarray(image).save("road.png")
    return mask


def test_a_trained_encoder_responds_on_the_crack(crack):
    panels = features.draw_stages(["bundled"], [Path("road.png")]).axes
    for axes in panels[2:4]:
        response = np.asarray(axes.images[0].get_array())
        assert response[crack].mean() > 1.5 * response[~crack].mean()


def test_models_of_both_families_share_a_sheet(crack):
    models = ["--model", "bundled", "--model", str(stepped("segformer-b0").folder)]
    result = CliRunner().invoke(features.main, [*models, "--out", "new/sheet.png", "road.png"])
    assert result.exit_code == 0, result.output
    assert Image.open("new/sheet.png").height > 2 * 180
    assert "does not exist" in CliRunner().invoke(features.main, ["--model=x", "road.png"]).output
