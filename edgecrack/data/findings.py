"""The problems and warnings of a dataset, collected so that one message can list them all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from edgecrack_runtime.errors import EdgecrackError

Purpose = Literal["train", "check", "eval"]

PROBLEMS_SHOWN_PER_REMEDY = 8
REPLACE_UNREADABLE = "Replace or remove the files that cannot be read."


class Findings:
    """A problem stops the command once the whole dataset has been read. A warning is logged."""

    def __init__(self, root: Path, purpose: Purpose = "train") -> None:
        self.root, self.purpose = root, purpose
        self.problems: dict[str, list[str]] = defaultdict(list)
        self.warnings: list[str] = []

    def name(self, path: Path) -> str:
        """The path from the dataset's root, as messages and split files give it."""
        return path.relative_to(self.root).as_posix()

    def names(self, paths: Iterable[Path]) -> str:
        return format_list(map(self.name, paths))

    def problem(self, found: str, remedy: str) -> None:
        """Problems are grouped by remedy, so that a frequent kind does not hide a rare one."""
        self.problems[remedy].append(found)

    @contextmanager
    def catch(self, remedy: str = REPLACE_UNREADABLE) -> Iterator[None]:
        """Records an `EdgecrackError` as a problem, and continues after the block."""
        try:
            yield
        except EdgecrackError as error:
            self.problem(str(error), remedy)

    def too_few_to_train(self, found: str, remedy: str) -> None:
        """A problem for `train` only: `data check` must pass a dataset that is just a test set."""
        if self.purpose == "train":
            self.problem(found, remedy)
        elif self.purpose == "check":
            self.warn(f"this set can be scored, but not trained on. {found} {remedy[:-1]}")

    def warn(self, message: str) -> None:
        self.warnings.append(f"{self.root}: {message}.")

    def warn_of(self, message: str, files: Iterable[Path | str], *, count: bool = False) -> None:
        """Names the first few files, after their number if `count`. Without files, does nothing."""
        names = [self.name(file) if isinstance(file, Path) else file for file in files]
        if shown := format_list(names):
            self.warn(f"{message}{f' ({len(names)})' if count else ''}: {shown}")

    def warn_of_absent_values(self, crack_values: frozenset[int], present: set[int]) -> None:
        if present and (absent := crack_values - present):
            self.warn(
                f"no mask holds {format_list(sorted(absent))} of --crack-values; "
                f"they hold {format_list(sorted(present), limit=12)}"
            )

    def extend(self, other: "Findings") -> None:
        self.warnings += other.warnings
        for remedy, found in other.problems.items():
            self.problems[remedy] += found

    def raise_problems(self) -> None:
        if self.problems:
            report = format_problems(self.root, self.problems, limit=PROBLEMS_SHOWN_PER_REMEDY)
            raise EdgecrackError(report)


def format_problems(
    root: Path, by_remedy: Mapping[str, list[str]], *, limit: int | None = None
) -> str:
    count = sum(map(len, by_remedy.values()))
    lines = [f"The dataset in {root} has {count} problem{'s' * (count > 1)}."]
    for remedy, found in by_remedy.items():
        lines += ["", *found[:limit]]
        if limit and len(found) > limit:
            lines.append(f"... and {len(found) - limit} more like these.")
        lines.append(remedy)
    return "\n".join(lines).rstrip()


def format_list(items: Iterable[object], limit: int = 5) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    words = [str(item) for item in items]
    if len(words) > limit + 1:
        words[limit:] = [f"{len(words) - limit} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
