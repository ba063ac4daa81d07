"""What is wrong with a dataset, gathered so that one message can list it all."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from edgecrack_runtime.errors import EdgecrackError

SHOWN_OF_A_KIND = 8

Purpose = Literal["train", "check", "eval"]


def listing(items: Iterable[object], limit: int = 5) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    words = [str(item) for item in items]
    if len(words) > limit + 1:
        words[limit:] = [f"{len(words) - limit} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


class Findings:
    def __init__(self, root: Path, purpose: Purpose = "train") -> None:
        self.root, self.purpose = root, purpose
        self.problems: dict[str, list[str]] = defaultdict(list)
        self.warnings: list[str] = []

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def problem(self, what: str, remedy: str) -> None:
        """Problems with the same remedy are shown together, so no kind crowds out another."""
        self.problems[remedy].append(what)

    def add(self, other: "Findings") -> None:
        self.warnings += other.warnings
        for remedy, found in other.problems.items():
            self.problems[remedy] += found

    def training_problem(self, what: str, remedy: str) -> None:
        """No obstacle to scoring a model."""
        if self.purpose != "eval":
            self.problem(what, remedy)

    def too_few_to_train(self, what: str, remedy: str) -> None:
        """A set that is only meant for scoring passes a check."""
        if self.purpose == "train":
            self.problem(what, remedy)
        elif self.purpose == "check":
            self.warn(f"this set can be scored, but not trained on. {what} {remedy[:-1]}")

    def warn(self, what: str, files: Iterable[str] | None = None) -> None:
        """With `files`, only if there are some."""
        if files is None:
            self.warnings.append(f"{self.root}: {what}.")
        elif shown := listing(files):
            self.warnings.append(f"{self.root}: {what}: {shown}.")

    def warn_of_absent(self, crack_values: frozenset[int], present: set[int]) -> None:
        if present and (absent := crack_values - present):
            self.warn(
                f"no mask holds {listing(sorted(absent))} of --crack-values; "
                f"they hold {listing(sorted(present), limit=12)}"
            )

    def raise_problems(self) -> None:
        if self.problems:
            raise EdgecrackError(problem_report(self.root, self.problems, SHOWN_OF_A_KIND))


def problem_report(root: Path, problems: Mapping[str, list[str]], shown: int | None = None) -> str:
    """`problems` holds what was found, by its remedy."""
    count = sum(map(len, problems.values()))
    lines = [f"The dataset in {root} has {count} problem{'s' * (count > 1)}."]
    for remedy, found in problems.items():
        lines += ["", *found[:shown]]
        if shown and len(found) > shown:
            lines.append(f"... and {len(found) - shown} more like these.")
        lines.append(remedy)
    return "\n".join(lines).rstrip()
