import csv
import sys
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import edgecrack
from edgecrack.inference.positions import find_locator
from edgecrack_runtime.sources.video import VideoSource
from tests.doubles import cameras
from tests.doubles.cameras import place

QUICK = {"engine": "onnxruntime", "precision": "fp32", "size": 64, "reference": False}


def positions(**source):
    result = edgecrack.run(**source, **QUICK, overlay=False)
    with Path(result.out, "frames.csv").open() as table:
        cells = [(row["latitude"], row["longitude"]) for row in csv.DictReader(table)]
    return [tuple(map(float, pair)) if any(pair) else None for pair in cells]


def test_each_frame_of_a_video_has_its_place_except_in_a_tunnel():
    found = positions(video=cameras.gopro("a.mp4", 20, no_fix=range(5, 15)), every=5)
    assert found[3:6] == [None] * 3
    for row in (0, 1, 2, 6, 7):
        assert found[row] == pytest.approx(place(2.5 * row), abs=1e-6)


def test_photographs_have_their_places_without_any_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mapillary_tools", None)
    Path("photos").mkdir()
    Image.new("RGB", (64, 64)).save("photos/0.jpg")
    for second in range(1, 5):
        cameras.photo(f"photos/{second}.jpg", second)
    untagged, *tagged = positions(images="photos", every=2)
    assert untagged is None
    assert tagged == [pytest.approx(place(second), abs=1e-7) for second in (2, 4)]


def test_a_frame_is_placed_across_the_date_line_and_not_at_a_stray_fix():
    longitudes = [179.9998, 179.9999, -179.9999, -179.9998, 12.0, -179.9996, -179.9995]
    Path("a.srt").write_text(
        "".join(
            f"{s + 1}\n00:00:0{s},000 --> 00:00:0{s + 1},000\n[latitude: 1] [longitude: {x}]\n\n"
            for s, x in enumerate(longitudes)
        )
    )
    locate = find_locator(VideoSource(cameras.video("a.mp4", 7)))
    for time_s, longitude in ((1.25, 179.99995), (1.75, -179.99995), (4, -179.9997)):
        assert locate(SimpleNamespace(time_s=Fraction(time_s))) == pytest.approx(
            (1, longitude), abs=1e-6
        )
