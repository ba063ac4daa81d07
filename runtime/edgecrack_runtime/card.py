"""The model card: how to build and run a model, and how it was trained and exported."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.parity import Parity
from edgecrack_runtime.preprocess import Preprocessing

MAX_CARD_BYTES = 10_000_000
FORMAT_VERSION = 1
_REQUIRED_KEYS = {"weights_sha256", "training_data", "training", "metrics", "exports"}
"""A new card may leave these to their defaults, but a stored one that lacks them is damaged."""


@dataclass(frozen=True)
class Architecture:
    name: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class TrainingData:
    name: str
    images: int
    rendered: bool = False
    licence: str | None = None
    credit: str | None = None


@dataclass(frozen=True)
class ExportRecord:
    parity: Parity
    """The worst result among the engines that the parity gate tried."""
    gate_frames: str
    """Where the gate's frames came from."""
    f1_change: float | None = None
    """The F1 minus the reference's, if those frames had labels."""
    float_layers: tuple[str, ...] = ()
    """The convolutions that INT8 had to leave in floating point."""
    sha256: str | None = None
    """The ONNX file's checksum. None in the copy of the card inside that file."""


@dataclass(frozen=True)
class Card:
    architecture: Architecture
    preprocessing: Preprocessing
    threshold: float
    weights_sha256: str = ""
    training_data: tuple[TrainingData, ...] = ()
    training: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    exports: dict[str, ExportRecord] = field(default_factory=dict)
    licence: str | None = None
    """The network's own licence terms, apart from those of its training data."""

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 1:
            raise EdgecrackError(f"The threshold must lie between 0 and 1, not {self.threshold}.")

    @property
    def rendered_only(self) -> bool:
        return bool(self.training_data) and all(data.rendered for data in self.training_data)

    def to_json(self) -> str:
        fields = {"format_version": FORMAT_VERSION, **asdict(self)}
        if self.licence is None:
            del fields["licence"]
        if not self.preprocessing.fixed_size:
            del fields["preprocessing"]["fixed_size"]
        return json.dumps(fields, indent=2) + "\n"


def parse_card(text: str | bytes, origin: Path) -> Card:
    import msgspec

    if len(text) > MAX_CARD_BYTES:
        raise EdgecrackError(f"{origin} has a card over the limit of {MAX_CARD_BYTES // 10**6} MB.")
    try:
        fields = json.loads(text)
        version = fields.pop("format_version")
        if version > FORMAT_VERSION:
            raise EdgecrackError(
                f"It has format version {version}, and this edgecrack reads up to "
                f"{FORMAT_VERSION}. Upgrade edgecrack."
            )
        if missing := _REQUIRED_KEYS - fields.keys():
            raise KeyError(min(missing))
        card = msgspec.convert(fields, Card)
        _refuse_unknown_keys(fields)
        return card
    except EdgecrackError as error:
        raise EdgecrackError(f"{origin} cannot be used. {error}") from error
    except UnicodeDecodeError as error:
        raise EdgecrackError(f"{origin} is not UTF-8 text. Save it as UTF-8.") from error
    except KeyError as error:
        raise EdgecrackError(f"{origin} is damaged: its card lacks {error}.") from error
    except RecursionError as error:
        raise EdgecrackError(f"{origin} has a card nested past the limit of Python.") from error
    except (ValueError, TypeError, AttributeError, ArithmeticError) as error:
        raise EdgecrackError(f"{origin} is damaged: its card is not valid ({error}).") from error


def _refuse_unknown_keys(fields: dict[str, Any]) -> None:
    """msgspec skips them, so a misspelt `mean` or `sha256` would silently get its default."""
    sections: list[tuple[dict[str, Any], type]] = [
        (fields["architecture"], Architecture),
        (fields["preprocessing"], Preprocessing),
        *((data, TrainingData) for data in fields["training_data"]),
    ]
    for record in fields["exports"].values():
        sections += [(record, ExportRecord), (record["parity"], Parity)]
    for section, kind in sections:
        if unknown := section.keys() - kind.__annotations__.keys():
            raise ValueError(f"the key `{min(unknown)}` is not known")
