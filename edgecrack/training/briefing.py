"""How the other processes of a team learn what the leader has planned."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgecrack.folders import CHECKPOINT_FILE
from edgecrack.training.plan import read_plan, write_plan
from edgecrack.training.runs import Run
from edgecrack.training.team import Team
from edgecrack.training.trainer import train_to_the_end


def brief(team: Team, run: Run) -> None:
    """Sends the plan, the split and any checkpoint."""
    if team.size == 1:
        return
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as temporary:
        write_plan(Path(temporary), run.plan, run.datasets, movable=False)
        files = [*Path(temporary).iterdir(), *run.workspace.glob(CHECKPOINT_FILE)]
        team.from_leader({file.name: file.read_bytes() for file in files})


@contextmanager
def or_dismiss(team: Team) -> Iterator[None]:
    """If the leader fails in here, the others get an empty briefing, and end without a word."""
    try:
        yield
    except Exception:
        if team.size > 1:
            team.from_leader({})
        raise


def follow(team: Team) -> None:
    """Trains beside the leader, and leaves nothing behind."""
    if not (files := team.from_leader({})):
        return
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as temporary:
        folder = Path(temporary)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        plan = read_plan(folder)
        train_to_the_end(Run(folder, folder, plan, plan.reopen_data(folder)), team)
