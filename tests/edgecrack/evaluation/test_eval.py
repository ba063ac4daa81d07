import csv
import json
import shutil
import tracemalloc
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import edgecrack
from edgecrack.data.dataset import open_dataset, split_names
from edgecrack.evaluation import plots
from edgecrack.io.folders import find_model
from edgecrack.synthetic import render_road
from edgecrack.training.plan import TrainingPlan, write_plan
from edgecrack.training.settings import TrainingSettings
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.card import TrainingData
from edgecrack_runtime.preprocess import SQUARE_CUBIC
from edgecrack_runtime.store import write_card
from tests.doubles.install import fake_gpu

ONNX = ("--engine", "onnxruntime", "--precision", "fp32")
CRACK = np.zeros((40, 60), np.uint8)
CRACK[18:22, 5:55] = 255
PLOTS = {name: getattr(plots, name) for name in ("precision_recall_png", "sheet_png")}


@pytest.fixture(autouse=True)
def sheets(monkeypatch):
    """The panels of each sheet. Drawing is slow, and left to the tests that look."""
    drawn = []
    monkeypatch.setattr(plots, "precision_recall_png", lambda *_, **__: b"")
    monkeypatch.setattr(plots, "sheet_png", lambda _, panels: drawn.append(panels) or b"")
    return drawn


@pytest.fixture(scope="module")
def roads(tmp_path_factory):
    """Only a test part, in sizes that the network does not take as they are."""
    root = tmp_path_factory.mktemp("roads")
    for seed, size in enumerate([Size(500, 300), Size(333, 401), Size(500, 300)], start=1):
        image, mask = render_road(seed, size)
        save(root / "test_img" / f"{seed}.png", image)
        save(root / "test_lab" / f"{seed}.png", mask)
    return root


def save(path, content):
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(content).save(path)


def saved(**pairs):
    for name, (prediction, label) in pairs.items():
        save(f"saved/{name}_pre.png", prediction)
        save(f"saved/{name}_lab.png", label)
    return "--predictions", "saved"


def rows_of(result):
    with Path(result["out"], "images.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_the_published_tut_predictions_get_their_published_figures(cli, real_data):
    found = cli.json("eval", "--predictions", real_data / "TUT-predictions", "--protocol", "rift")
    expected = {
        "images": 282,
        "miou": 0.847888,
        "ods": 0.820445,
        "ois": 0.825473,
        "f1": 0.839015,
        "cldice": 0.8616,
        "skeleton_f1": 0.9191,
        "connectivity": 0.1618,
        "skeleton_f1_micro": 0.9183,
        "connectivity_global": 0.1538,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["onnxruntime int8", "openvino fp32", "torch fp32"])
def test_fixed_scores_the_very_masks_that_run_writes(roads, name):
    engine, precision = name.split()
    settings = {"engine": engine, "precision": precision, "size": 320}
    edgecrack.run(images=roads / "test_img", masks=True, reference=False, out="run", **settings)
    shutil.copytree(roads / "test_img", "own/test_img")
    shutil.copytree("run/masks", "own/test_lab")
    found = edgecrack.evaluate("own", **settings)
    assert (found.f1, found.dice, found.ods, found.hausdorff) == (1, 1, 1, 0)
    assert found.threshold == found.best_thresholds["ods"] == find_model("bundled").card.threshold
    assert (found.engine, found.engine_precision, found.images) == (engine, precision, 3)


def test_tensorrt_scores_as_the_cpu_does(roads):
    settings = {"precision": "fp32", "size": 320}
    on_cpu = edgecrack.evaluate(roads, engine="onnxruntime", **settings)
    with fake_gpu():
        on_gpu = edgecrack.evaluate(roads, engine="tensorrt", **settings)
    assert on_gpu.engine == "tensorrt" and on_cpu.f1 > 0.3
    assert (on_gpu.f1, on_gpu.ois) == pytest.approx((on_cpu.f1, on_cpu.ois), abs=1e-3)


@pytest.mark.parametrize(
    ("protocol", "size", "threshold"),
    [("fixed", (500, 300), 0.9), ("cldice", (320, 320), 0.5), ("rift", (320, 320), 80 / 255)],
)
def test_each_protocol_scores_at_its_size_and_threshold(
    cli, roads, model_copy, protocol, size, threshold
):
    card = find_model(model_copy).card
    square = replace(card.preprocessing, resize=SQUARE_CUBIC, size=320)
    write_card(model_copy, replace(card, preprocessing=square, threshold=0.9))
    found = cli.json("eval", "--data", roads, "--model", model_copy, "--protocol", protocol, *ONNX)
    row = rows_of(found)[0]
    assert (int(row["width"]), int(row["height"]), found["threshold"]) == (*size, threshold)
    assert found["centreline_f1"] > 0.3


def test_a_network_that_gives_nan_is_an_error_and_replaces_nothing(cli, roads, monkeypatch):
    arguments = "eval", "--data", roads, "--size", 64, *ONNX, "--out", "out"
    cli(*arguments)
    before = Path("out/images.csv").read_bytes()
    engine = "edgecrack_runtime.engines.onnxruntime.OnnxRuntimeEngine"
    monkeypatch.setattr(f"{engine}.logits", lambda *_: np.full((8, 16), np.nan, np.float32))
    assert "NaN" in cli.error(*arguments, "--overwrite")
    assert Path("out/images.csv").read_bytes() == before


class TestSplits:
    @pytest.fixture
    def trained(self, model_copy, small_dataset, roads):
        """The bundled model, with the records of a run whose second set is `small_dataset`."""
        dataset = open_dataset(small_dataset, seed=7)
        plan = TrainingPlan(TrainingSettings(), (roads, small_dataset), None)
        write_plan(model_copy, plan, [replace(dataset, train=(), test=()), dataset])
        card = find_model(model_copy).card
        write_card(model_copy, replace(card, training_data=(TrainingData(dataset.name, 16),)))
        return split_names(dataset)

    @pytest.fixture
    def score(self, cli, model_copy, small_dataset):
        def score(*arguments, data=small_dataset, model=model_copy):
            done = cli("eval", "--data", data, "--model", model, *ONNX, "--json", *arguments)
            result = json.loads(done.stdout)
            return [row["name"] for row in rows_of(result)], result["split_origin"], done.stderr

        return score

    def test_a_model_is_scored_on_the_split_that_it_was_trained_with(
        self, trained, score, model_copy
    ):
        for model in model_copy, model_copy / "model.fp32.onnx":
            names, origin, said = score(model=model)
            assert (names, origin) == (trained["test"], "recorded") and "split-2.json" in said
        assert score("--split", "val")[0] == trained["val"]
        names, origin, said = score(model="bundled")
        assert origin == "seeded" and "seeded" in said and names != trained["test"]

    def test_scoring_training_images_on_request_gets_a_warning(self, trained, score):
        Path("list.json").write_text(json.dumps({"test": [trained["train"][0], trained["val"][0]]}))
        assert "trained on 1 of these 2 images" in score("--split-file", "list.json")[2]
        assert "trained on 16 of these 20 images" in score("--split", "all")[2]

    def test_a_copy_of_the_training_folder_gets_a_warning(
        self, trained, score, small_dataset, model_copy
    ):
        copy = shutil.copytree(small_dataset, small_dataset.name)
        assert f"--split-file {model_copy / 'split-2.json'}" in score(data=copy)[2]
        (model_copy / "training.json").unlink()
        assert "training images may be scored" in score()[2]

    def test_split_folders_are_no_proof_for_a_model_without_its_record(
        self, score, roads, model_copy
    ):
        card = find_model(model_copy).card
        write_card(model_copy, replace(card, training_data=(TrainingData(roads.name, 2),)))
        assert "training images may be scored" in score("--size", 64, data=roads)[2]

    def test_a_missing_part_is_an_error_that_names_the_others(self, cli, roads):
        assert "--split test or all" in cli.error("eval", "--data", roads, "--split", "val", *ONNX)

    def test_one_image_without_a_crack_can_be_scored(self, score):
        save("images/a.png", render_road(0, Size(60, 40))[0])
        save("masks/a.png", 0 * CRACK)
        assert score("--split", "all", data=".")[0] == ["images/a.png"]


class TestSavedPredictions:
    def test_what_is_written(self, cli, monkeypatch):
        for name, plot in PLOTS.items():
            monkeypatch.setattr(plots, name, plot)
        pairs = {"=1+1": (np.roll(CRACK, 2, axis=0), CRACK), "路$a^$": (CRACK, 0 * CRACK)}
        printed = cli("eval", *saved(**pairs), "--out", "out").stdout
        result = json.loads(Path("out/summary.json").read_bytes())
        assert (result["precision"], result["dice"], result["model"]) == (0.25, 0.5, None)
        rows = [(row["name"], row["drawn_px"], row["dice"]) for row in rows_of(result)]
        assert rows == [("'=1+1", "200", "0.5"), ("路$a^$", "200", "")]
        figures = [line for line in printed.splitlines() if "0." in line]
        assert len(figures) > 15 and all("fixed" in line for line in figures)
        sheet = np.asarray(Image.open("out/worst.png").convert("RGB"))
        areas = [(sheet == colour).all(axis=2).sum() for colour in plots.COLOURS.values()]
        assert np.divide(areas, areas[0]) == pytest.approx([1, 1, 3], rel=0.2)
        assert Image.open("out/precision-recall.png").format == "PNG"

    def test_python_json_and_the_summary_agree_even_without_any_crack(self, cli):
        printed = cli.json("eval", *saved(a=(0 * CRACK, 0 * CRACK)), "--out", "out")
        assert printed == json.loads(Path("out/summary.json").read_bytes())
        assert printed == asdict(edgecrack.evaluate(predictions="saved", out="out", overwrite=True))
        assert (printed["f1"], printed["crack_free"]["with_false_alarms"]) == (None, 0)
        assert "in 0 of the 1 images" in cli("eval", *saved()).stdout

    def test_the_sheet_has_the_worst_first_and_room_for_false_positives(self, cli, sheets):
        cracked = {f"{n:02}": (np.roll(CRACK, n), CRACK) for n in range(14)}
        free = {f"free{n}": (CRACK * (np.arange(60) < 9 * n), 0 * CRACK) for n in range(6)}
        cli("eval", *saved(**cracked, **free))
        names = [panel.name for panel in sheets[0]]
        assert sorted(names[:9]) == [f"{n:02}" for n in range(5, 14)] and names[8] == "05"
        assert names[9:] == ["free5", "free4", "free3"]

    def test_every_bad_file_is_named_in_one_message(self, cli):
        arguments = saved(
            **dict.fromkeys(("good", "lone", "broken", "twice"), (CRACK, CRACK)),
            small=(CRACK[:20], CRACK),
            ones=(CRACK, CRACK // 255),
            deep=(CRACK * np.uint16(257), CRACK),
        )
        Path("saved/lone_pre.png").unlink()
        Path("saved/broken_pre.png").write_text("not a picture")
        Path("saved/notes.txt").write_text("no picture, and no problem")
        for name in "twice_lab.bmp", "stray.png":
            save(f"saved/{name}", CRACK)
        message = cli.error("eval", *arguments)
        assert "7 problems" in message and not Path("results").exists()
        for name in "lone_lab", "broken_pre", "twice_lab", "small_pre", "ones_lab", "deep", "stray":
            assert name in message

    def test_colours_and_wrong_values_do_not_pass_for_an_empty_prediction(self, cli):
        red = np.dstack([CRACK // 2, 0 * CRACK, 0 * CRACK])
        assert "in colour" in cli.error("eval", *saved(a=(red, CRACK)))
        Image.fromarray(red).quantize(2).save("saved/a_pre.png")
        assert "in colour" in cli.error("eval", *saved())
        assert "brighter than 51" in cli("eval", *saved(a=(CRACK // 5, CRACK))).stderr
        arguments = saved(a=(np.dstack([CRACK] * 3), CRACK))
        assert cli.json("eval", *arguments)["f1"] == 1
        assert "no mask holds 2" in cli("eval", *arguments, "--crack-values", 2).stderr
        assert "as numbers" in cli.error("eval", *arguments, "--crack-values", "crack")
        named = ("--engine", "onnxruntime", "--precision", "fp32")
        assert "--predictions" in cli.error("eval", "--data", "saved", *named)

    def test_zero_and_one_are_never_taken_for_blank(self, cli):
        assert "only 0 and 1" in cli.error("eval", *saved(a=(CRACK // 255, CRACK)))
        assert cli.json("eval", *saved(a=(CRACK, CRACK // 255)), "--crack-values", 1)["f1"] == 1

    def test_earlier_results_are_kept(self, cli):
        cli("eval", *saved(a=(CRACK, CRACK)), "--out", "out")
        assert "--overwrite" in cli.error("eval", *saved(), "--out", "out")
        assert "another --out" in cli.error("eval", *saved(), "--out", "saved")
        Path("saved/a_lab.png").write_text("")
        cli.error("eval", *saved(), "--out", "out", "--overwrite")
        assert json.loads(Path("out/summary.json").read_bytes())["f1"] == 1

    def test_wrong_usage_and_missing_folders(self, cli):
        cli("eval", code=2)
        cli("eval", "--data", ".", "--predictions", ".", code=2)
        cli("eval", "--predictions", ".", "--model", "bundled", code=2)
        assert "no pair" in cli.error("eval", "--predictions", ".")
        assert "does not exist" in cli.error("eval", "--predictions", "gone")
        with pytest.raises(edgecrack.EdgecrackError, match="no model"):
            edgecrack.evaluate(predictions=".", size=64)

    def test_memory_does_not_grow_with_the_set(self):
        picture, peaks = np.kron(CRACK, np.ones((4, 4), np.uint8)), []
        for count in 15, 60, 60:
            saved(**{str(n): (picture, picture) for n in range(count)})
            tracemalloc.start()
            edgecrack.evaluate(predictions="saved")
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        # The lesser of two: now and then Python doubles its table of names, by megabytes.
        assert min(peaks[1:]) - peaks[0] < 45 * picture.nbytes / 2
