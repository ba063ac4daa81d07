"""All that decides a training run. The defaults are edgecrack's own recipe."""

from dataclasses import dataclass, field, fields
from typing import Any

from edgecrack.data.splits.assignment import DEFAULT_SEED
from edgecrack_runtime.arrays import MAX_INPUT_SIDE
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import BOX_BILINEAR, SQUARE_CUBIC

PAPERS_LOSSES = ("bce", "dice", "iou", "dice+bce", "iou+bce", "cldice+dice", "cldice+iou")
OWN_LOSS = "dice+bce+coarse-cldice"
CHOICES = {
    "loss": (*PAPERS_LOSSES, OWN_LOSS),
    "encoder_weights": ("imagenet", "none"),
    "resize": (BOX_BILINEAR, SQUARE_CUBIC),
    "augmentation": ("crops", "flip-turn-gamma", "none"),
    "optimizer": ("adamw", "muon"),
    "schedule": ("poly-warm-up", "poly-by-epoch", "constant"),
    "choose_by": ("f1", "miou"),
}
_RANGES = {
    "epochs": (1, 1_000_000),
    "size": (32, MAX_INPUT_SIDE),
    "crop": (64, MAX_INPUT_SIDE),
    "batch_size": (1, 65_536),
    "seed": (0, 2**32 - 1),
    "rendered_share": (0, 0.9),
    "learning_rate": (1e-6, 1),
    "weight_decay": (0, 1000),
    "bce_weight": (0, 1000),
    "overlap_weight": (0, 1000),
    "cldice_weight": (0, 1000),
    "cldice_iterations": (0, 1000),
}
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


@dataclass(frozen=True)
class TrainingSettings:
    arch: str = "rift-e"
    network: dict[str, Any] = field(default_factory=dict)
    """Changes to the architecture's own settings."""
    encoder_weights: str = "imagenet"
    start_from_no_crack: bool = True
    """Saves the epochs that it would take to learn that cracks are rare."""
    epochs: int = 80
    size: int = 512
    resize: str = BOX_BILINEAR
    augmentation: str = "crops"
    crop: int = 256
    batch_size: int = 4
    """Over all processes."""
    seed: int = DEFAULT_SEED
    rendered_share: float = 0.25
    """Rendered roads show the paint, verges and shadows that close-ups of cracks never do."""
    optimizer: str = "adamw"
    learning_rate: float = 2e-3
    weight_decay: float = 0.01
    schedule: str = "poly-warm-up"
    mixed_precision: bool = True
    loss: str = OWN_LOSS
    bce_weight: float = 1.0
    overlap_weight: float = 1.0
    """Of Dice or IoU, beside BCE."""
    cldice_weight: float = 1.2
    cldice_iterations: int = 30
    loss_per_image: bool = False
    """Pooled is the default: for one crack-free crop, Dice is near 0 whatever is drawn."""
    choose_by: str = "f1"

    def __post_init__(self) -> None:
        for each in fields(self):
            _check(each.name, getattr(self, each.name), each.type)
        if self.crop % 32:
            raise EdgecrackError(
                f"The crop must be a multiple of 32, and {self.crop} is not. "
                f"{self.crop // 32 * 32} would work."
            )
        if self.augmentation != "crops" and self.resize != SQUARE_CUBIC and self.batch_size > 1:
            raise EdgecrackError(
                f"Without crops, the images of a batch differ in shape. Set resize to "
                f"{SQUARE_CUBIC}, or batch_size to 1."
            )


def _check(name: str, value: Any, kind: Any) -> None:
    if kind not in _KINDS:
        if not isinstance(value, dict):
            raise EdgecrackError(f"{name} must be a table of settings, not {value!r}.")
    elif type(value) not in ((int, float) if kind is float else (kind,)):
        raise EdgecrackError(f"{name} must be {_KINDS[kind]}, not {value!r}.")
    elif name in CHOICES and value not in CHOICES[name]:
        raise EdgecrackError(
            f"The {name} {value!r} is not known. Choose from {', '.join(CHOICES[name])}."
        )
    elif kind in (int, float):
        least, most = _RANGES[name]
        if not least <= value <= most:
            raise EdgecrackError(f"{name} must be from {least} to {most}, not {value}.")
