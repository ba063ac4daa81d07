"""Whatever is passed to train, export or import, it ends in a result or in a clear error."""

import json
import random
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import click
import psutil
import pytest
import torch
from click.testing import CliRunner

import edgecrack
from edgecrack.cli import main
from edgecrack.deploy import frames
from edgecrack.models.rift import Rift
from edgecrack.models.settings import RIFT_E_RULES, RIFT_RULES
from edgecrack.training import loop
from edgecrack.training.settings import TrainingSettings

resource = pytest.importorskip("resource")

HUGE = 99999999999999999999
NUMBERS = [HUGE, -HUGE, 10**400, 1e308, 2**31, 65_536, 8192, 4095, 1000, 1, 0, -1, 0.5, 1e-320]
NOT_NUMBERS = [float("nan"), float("inf"), -float("inf"), "", " ", "x" * 300, "a\0b", "é", True]
TEXTS = [str(value) for value in NUMBERS + NOT_NUMBERS if "\0" not in str(value)]
PLACES = ["empty", "file", "file/below", "loop", "nowhere/below"]
OBJECTS = [*NUMBERS, *NOT_NUMBERS, *PLACES, None, b"x", [], [[]], [None], {"a": 1}, object()]
SMALL = {"epochs": 1, "size": 64, "crop": 64, "batch_size": 2, "rendered_share": 0}
NARROW = {"widths": [8, 8, 8, 8], "depths": [1, 1, 1, 1]}
STORED = Path(__file__).parents[2] / "fixtures/format-1/model"
MEMORY_BYTES = 400_000_000


class UnderWayError(Exception):
    """The arguments were accepted, and have been put to use."""


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, small_dataset):
    """A small computer, on which a run ends after its first step, and an export as it begins."""
    Path("empty").mkdir()
    Path("file").write_text("text")
    Path("loop").symlink_to("loop")
    for kind in ("images", "masks"):
        Path("data", kind).mkdir(parents=True)
        for name in ("0.png", "1.png", "2.png"):
            Path("data", kind, name).write_bytes((small_dataset / kind / name).read_bytes())
    torch.save(Rift([8, 8, 8, 8], [1, 1, 1, 1], 8).state_dict(), "authors.pth")

    def validate(state, *_, **__):
        assert state.settings.epochs < 2**31, "This run would never end."
        raise UnderWayError

    def gate(*_):
        raise UnderWayError

    monkeypatch.setattr(loop, "_validate", validate)
    monkeypatch.setattr(frames, "Gate", gate)
    small = psutil.virtual_memory()._replace(available=MEMORY_BYTES)
    no_swap = psutil.swap_memory()._replace(free=0)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: small)
    monkeypatch.setattr(psutil, "swap_memory", lambda: no_swap)
    # So that a fault fails this test, and not the computer that it runs on.
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    in_use = psutil.Process().memory_info().vms
    resource.setrlimit(resource.RLIMIT_DATA, (in_use + 5 * MEMORY_BYTES, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, limits)


def cases(names, values, share):
    """A seeded share of all pairs, and each name with the huge number."""
    pairs = [(name, value) for name in names for value in values]
    chosen = random.Random(14).sample(pairs, round(share * len(pairs)))
    return [(name, values[0]) for name in names] + chosen


def fault_of(function, *arguments, **options):
    try:
        with suppress(UnderWayError):
            function(*arguments, **options)
    except edgecrack.EdgecrackError as error:
        return repr(error) if "ran out of memory" in str(error) else None
    except Exception as error:
        return repr(error)[:200]
    return None


def command(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0 or (result.exit_code in (1, 2) and "Error: " in result.stderr)
    assert "ran out of memory" not in result.stderr


def toml(value):
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key} = {toml(each)}' for key, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


def write_recipe(settings):
    Path("mine.toml").write_text("".join(f"{k} = {toml(v)}\n" for k, v in settings.items()))
    return "mine.toml"


some_or_all = pytest.mark.parametrize("share", [0.1, pytest.param(1, marks=pytest.mark.slow)])


@some_or_all
@pytest.mark.parametrize("name", ["train", "export", "import"])
def test_any_option_of_a_command(name, share):
    usual = {
        "train": ("--recipe", write_recipe(SMALL | {"network": NARROW}), "--device", "cpu"),
        "export": ("--model", str(STORED), "--calibration", "data", "--out", "exported"),
        "import": ("--overwrite",),
    }[name]
    options = [
        each.opts[0] if isinstance(each, click.Option) else "--"
        for each in main.commands[name].params
        if not getattr(each, "is_flag", False)
    ]
    faults = {}
    for option, text in cases(options, TEXTS + PLACES, share):
        file = ["authors.pth"] * (name == "import" and option != "--")
        faults[option, text[:30]] = fault_of(command, name, *usual, *file, option, text)
    assert {case: fault for case, fault in faults.items() if fault} == {}


@some_or_all
@pytest.mark.parametrize("name", ["train", "export", "import_checkpoint"])
def test_any_argument_of_a_function(name, share):
    usual = {
        "train": {"data": "data", "recipe": write_recipe({"network": NARROW}), **SMALL},
        "export": {"model": STORED, "calibration": "data", "out": "exported"},
        "import_checkpoint": {"checkpoint": "authors.pth"},
    }[name]
    function = getattr(edgecrack, name)
    names = [each for each in function.__annotations__ if each != "return"]
    faults = {
        (key, repr(value)[:30]): fault_of(function, **usual | {key: value})
        for key, value in cases(names, OBJECTS, share)
        if not (key == "calibration" and value is None)  # It takes long to render roads instead.
    }
    assert {case: fault for case, fault in faults.items() if fault} == {}


@some_or_all
@pytest.mark.parametrize("table", ["", "rift-e", "rift-t"])
def test_any_value_in_a_recipe(table, share):
    values = [*NUMBERS, *NOT_NUMBERS, [], {}, [[]], *([each] * 4 for each in (HUGE, 4095, 0, 3))]
    rules = {"": ["base", *(each.name for each in fields(TrainingSettings))]}
    rules |= {"rift-e": RIFT_E_RULES, "rift-t": RIFT_RULES}
    usual = SMALL | {"arch": table or "rift-e", "network": NARROW, "loss": "cldice+dice"}
    faults = {}
    for key, value in cases(rules[table], values, share):
        changed = {"network": NARROW | {key: value}} if table else {key: value}
        recipe = write_recipe(usual | changed)
        faults[key, repr(value)[:30]] = fault_of(edgecrack.train, "data", recipe=recipe)
    assert {case: fault for case, fault in faults.items() if fault} == {}


@pytest.mark.parametrize(
    "settings",
    [
        {"batch_size": 60_000},
        {"crop": 8192},
        {"size": 8192, "resize": "square-cubic"},
        {"network": {"widths": [4096] * 4}},
        {"arch": "rift-t", "network": {"widths": [4096] * 4, "expand_ratio": 63}},
    ],
    ids=str,
)
def test_a_run_that_cannot_fit_into_memory_is_refused_before_a_folder_is_made(cli, settings):
    told = cli.error("train", "--device", "cpu", "--recipe", write_recipe(SMALL | settings))
    assert "GB of memory, and this computer has 0.4 GB" in told and not Path("runs").exists()


@pytest.mark.parametrize("key", ["load_width", "expand_ratio", "gn_groups"])
def test_any_setting_inside_an_imported_checkpoint(key):
    weights, faults = torch.load("authors.pth"), []
    for value in (HUGE, 0, -1, float("nan"), float("inf"), "", None, []):
        torch.save({"model": weights, "args": {key: value}}, "odd.pth")
        faults.append(fault_of(edgecrack.import_checkpoint, "odd.pth"))
    assert not any(faults)
