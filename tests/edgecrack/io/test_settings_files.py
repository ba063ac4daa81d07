import json
import subprocess
import sys
from dataclasses import asdict, dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pytest

from edgecrack import EdgecrackError
from edgecrack.io.settings_files import Range, field_rules, read_settings, validate
from edgecrack.surveying.cracks.classification import Thresholds
from edgecrack.surveying.geometry.camera import Rig
from edgecrack.training.settings import TrainingSettings


@dataclass(frozen=True)
class Example:
    height_m: Annotated[float | None, Range(0.1, 50, example=1.3)] = None
    share: Annotated[float, Range(0, 1, exclude_highest=True)] = 0.5
    count: Annotated[int, Range(1, 9)] = 3
    kernel: Annotated[int | list[int], Range(1, 9, shapes=[(), (2,)], odd=True)] = 3
    points: Annotated[list[list[float]] | None, Range(0, 9, [[1, 2]] * 2, [(2, 2)])] = None
    facing: Literal["forward", "rear"] = "forward"
    mirrored: bool = False


def read(text):
    Path("mine.toml").write_text(text, encoding="utf-8")
    return read_settings(Path("mine.toml"), Example)


def test_values_at_their_limits_are_returned_as_they_were_written():
    settings = read("height_m = 50\nshare = 0.0\nkernel = [1, 9]\npoints = [[0, 9.0], [1, 2]]")
    assert json.dumps(settings) == (
        '{"height_m": 50, "share": 0.0, "kernel": [1, 9], "points": [[0, 9.0], [1, 2]]}'
    )


@pytest.mark.parametrize(
    ("key", "value", "rule", "example"),
    [
        ("height_m", "50.1", "a number from 0.1 to 50", "1.3"),
        ("height_m", "true", "a number from 0.1 to 50", "1.3"),
        ("height_m", '"1.3"', "a number from 0.1 to 50", "1.3"),
        ("height_m", "[1.3]", "a number from 0.1 to 50", "1.3"),
        ("share", "1", "a number from 0 to below 1", "0.5"),
        ("count", "3.0", "a whole number from 1 to 9", "3"),
        ("kernel", "[3, 4]", "an odd number or a list of two odd numbers from 1 to 9", "3"),
        (
            "points",
            "[[1, 2]]",
            "a list of two lists of two numbers from 0 to 9",
            "[[1, 2], [1, 2]]",
        ),
        ("facing", '"rückwärts"', "one of forward, rear", None),
        ("mirrored", "1", "true or false", None),
    ],
)
def test_a_bad_value_is_named_with_its_file_its_rule_and_an_example(key, value, rule, example):
    with pytest.raises(EdgecrackError) as caught:
        read(f"{key} = {value}")
    advice = f" {example} would work." if example else ""
    assert str(caught.value) == f"In mine.toml, {key} must be {rule}, not {value}.{advice}"


@pytest.mark.parametrize(
    "value", ["nan", "inf", "-inf", "9" * 400, "2024-01-01", "[{}]"], ids=lambda text: text[:10]
)
def test_only_a_finite_number_is_a_number(value):
    with pytest.raises(EdgecrackError, match="share must be a number"):
        read(f"share = {value}")


def test_a_mistyped_key_gets_the_nearest_one_or_else_all():
    with pytest.raises(EdgecrackError, match=r"^mine.toml sets .* 'HEIGHT'. Try height_m.$"):
        read("HEIGHT = 1")
    with pytest.raises(EdgecrackError, match="Try height_m, share, count"):
        read("zzz = 1")


@pytest.mark.parametrize(
    "value", [np.float64(0.5), np.int64(0), Decimal("0.5"), "\udc80"], ids=repr
)
def test_a_python_value_of_another_type_is_refused(value):
    with pytest.raises(EdgecrackError, match="share must be a number"):
        validate({"share": value}, field_rules(Example), "the call")


@pytest.mark.parametrize("schema", [Rig, Thresholds, TrainingSettings])
def test_each_suggested_value_would_work(schema):
    for rule in field_rules(schema).values():
        assert str(rule) and (rule.example is None or rule.accepts(rule.example))


def test_training_settings_are_checked_again_when_one_is_replaced():
    assert asdict(replace(TrainingSettings(), epochs=3))["epochs"] == 3
    with pytest.raises(EdgecrackError, match="epochs must be a whole number from 1"):
        replace(TrainingSettings(), epochs=0)


def test_starting_a_command_does_not_load_msgspec():
    program = "import edgecrack.cli, sys; assert 'msgspec' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
