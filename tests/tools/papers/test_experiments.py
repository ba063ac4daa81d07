import json
import shutil
from itertools import combinations

import pytest
from click.testing import CliRunner

from edgecrack.training.settings import TrainingSettings, read_recipe
from edgecrack.training.state import resolve_preprocessing


def test_the_tables_in_the_docs_are_those_of_the_records(tool):
    tables = tool("papers.tables")
    page = "".join(each.read_text(encoding="utf-8") for each in tables.PAGES)
    assert tables.fill_tables(page) == page
    assert all(f"<!-- {name} -->" in page for name in tables.all_tables())


def test_every_planned_run_has_a_name_of_its_own_and_valid_settings(tool):
    runs = [
        run
        for s in tool("papers.studies").STUDIES.values()
        for row in s.rows.values()
        for run in row
    ]
    by_name = {run.name: run for run in runs}
    assert len(by_name) > 100 and all(by_name[run.name] == run for run in runs)
    for run in by_name.values():
        resolve_preprocessing(
            TrainingSettings(**(read_recipe(run.paper) if run.paper else {}) | run.settings)
        )


def test_each_published_figure_has_its_row(tool):
    for study in tool("papers.studies").STUDIES.values():
        assert study.published.keys() <= study.rows.keys()


def test_folds_are_70_20_10_and_share_no_test_image(tool):
    names = [f"{number}.jpg" for number in range(118)]
    folds = [tool("papers.experiments").make_fold(names, fold) for fold in range(5)]
    for fold in folds:
        assert [len(fold[part]) for part in ("train", "val", "test")] == [83, 23, 12]
        assert {name for part in fold.values() for name in part} == set(names)
    assert not any(set(a["test"]) & set(b["test"]) for a, b in combinations(folds, 2))


@pytest.mark.slow
def test_a_run_leaves_a_record_that_fills_its_table_and_is_not_repeated(
    tool, small_dataset, tmp_path, monkeypatch
):
    experiments, tables = tool("papers.experiments"), tool("papers.tables")
    for module in (experiments, tables):
        monkeypatch.setattr(module, "RECORDS", tmp_path / "records")
    shutil.copytree(small_dataset, tmp_path / "data" / "CrackForest")
    arguments = ["run", "losses", "--only", "rift-t_iou_scratch_fold-3", "--epochs", "1"]
    arguments += ["--data", str(tmp_path / "data"), "--work", str(tmp_path / "work")]

    assert CliRunner().invoke(experiments.main, arguments, catch_exceptions=False).exit_code == 0

    (file,) = (tmp_path / "records").iterdir()
    record = json.loads(file.read_bytes())
    assert (record["training"]["loss"], record["training"]["batch_size"]) == ("iou", 8)
    dice = 100 * record["scores"]["test"]["dice"]
    assert f"| iou | 1 | 1 | {dice:.1f} |" in tables.all_tables()["losses"]
    longer = [*arguments, "--epochs", "2"]
    assert f"{file} has epochs 1, not 2" in CliRunner().invoke(experiments.main, longer).output
    with monkeypatch.context() as patch:
        patch.delattr(experiments, "_train")
        assert CliRunner().invoke(experiments.main, arguments).exit_code == 0
    file.unlink()
    assert "fold-3 has epochs 1, not 2" in CliRunner().invoke(experiments.main, longer).output
