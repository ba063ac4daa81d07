import json
from pathlib import Path

import pytest

from edgecrack.io.folders import find_model
from edgecrack_runtime.card import parse_card
from edgecrack_runtime.errors import EdgecrackError

STORED = Path(__file__).parents[1] / "fixtures/format-1/model/model.json"


def edited(path, **changes):
    """The stored card as a dictionary, with changes to the section at `path`."""
    card = section = json.loads(STORED.read_text(encoding="utf-8"))
    for key in path:
        section = section[key]
    section.update(changes)
    return card


@pytest.mark.parametrize(
    ("path", "changes"),
    [
        ((), {"licence": "Non-commercial use only.", "exports": {}, "training_data": []}),
        (("preprocessing",), {"size": 224, "stride": 224, "fixed_size": True}),
        (("training_data", 0), {"name": "a folder that is not UTF-8: \udce9", "licence": None}),
        (("metrics",), {"val": {"loss": float("inf")}}),
        (("exports", "fp32"), {"gate_frames": "\udce9", "f1_change": -0.01, "sha256": None}),
        (("exports", "fp32", "parity"), {"iou": None, "cldice": None, "passed": None}),
    ],
)
def test_an_unusual_card_that_a_release_could_write_is_read_whole(path, changes):
    written = edited(path, **changes)
    assert json.loads(parse_card(json.dumps(written), STORED).to_json()) == written


def test_an_export_record_has_no_key_that_the_first_release_would_refuse():
    """A workstation that exports is often upgraded before the devices that run its files."""
    written = json.loads(find_model("bundled").card.to_json())
    assert written["exports"]["int8"].keys() == edited(())["exports"]["int8"].keys()


@pytest.mark.parametrize(
    "path",
    [
        ("architecture",),
        ("preprocessing",),
        ("training_data", 0),
        ("exports", "fp32"),
        ("exports", "fp32", "parity"),
    ],
)
def test_a_misspelt_key_is_refused_by_name(path):
    with pytest.raises(EdgecrackError, match="the key `maen` is not known"):
        parse_card(json.dumps(edited(path, maen=[0, 0, 0])), STORED)


def test_a_note_at_the_top_of_a_card_is_ignored():
    with_note = parse_card(json.dumps(edited((), note="For the A4.")), STORED)
    assert with_note == parse_card(STORED.read_bytes(), STORED)
