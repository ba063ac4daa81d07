"""The settings of a training run, and recipes: TOML files of them, built in or a user's."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Final, Literal, get_args

from edgecrack.data.splits.assignment import DEFAULT_SEED
from edgecrack.io.settings_files import Range, check_keys, field_rules, read_toml, validate
from edgecrack.io.text_files import SizeLimit
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import MAX_INPUT_SIDE, SQUARE_CUBIC

PapersLoss = Literal["bce", "dice", "iou", "dice+bce", "iou+bce", "cldice+dice", "cldice+iou"]
PAPERS_LOSSES = get_args(PapersLoss)
"""Those that the clDice paper compares. A new loss goes into the field `loss` instead."""
DEFAULT_LOSS: Final = "dice+bce+coarse-cldice"
_Weight = Annotated[float, Range(0, 1000)]


@dataclass(frozen=True)
class TrainingSettings:
    """The defaults are edgecrack's own recipe."""

    arch: str = "rift-e"
    network: dict[str, Any] = field(default_factory=dict)
    """Overrides of the architecture's settings."""
    encoder_weights: Literal["imagenet", "none"] = "imagenet"
    start_from_no_crack: bool = True
    """Start with a low output bias, which saves the epochs spent learning that cracks are rare."""
    epochs: Annotated[int, Range(1, 1_000_000)] = 80
    size: Annotated[int, Range(32, MAX_INPUT_SIDE)] = 512
    resize: Literal["box-bilinear", "square-cubic"] = "box-bilinear"
    augmentation: Literal["crops", "flip-turn-gamma", "none"] = "crops"
    crop: Annotated[int, Range(64, MAX_INPUT_SIDE)] = 256
    batch_size: Annotated[int, Range(1, 65_536)] = 4
    """The global batch size, summed over all processes."""
    seed: Annotated[int, Range(0, 2**32 - 1)] = DEFAULT_SEED
    rendered_share: Annotated[float, Range(0, 0.9)] = 0.25
    """Rendered roads show the paint, verges and shadows that close-ups of cracks never do."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: Annotated[float, Range(1e-6, 1)] = 2e-3
    weight_decay: _Weight = 0.01
    schedule: Literal["poly-warm-up", "poly-by-epoch", "constant"] = "poly-warm-up"
    mixed_precision: bool = True
    loss: Literal[PapersLoss, "dice+bce+coarse-cldice"] = DEFAULT_LOSS
    bce_weight: _Weight = 1.0
    overlap_weight: _Weight = 1.0
    """The weight of the Dice or IoU term in a loss that also has BCE."""
    cldice_weight: _Weight = 1.2
    cldice_iterations: Annotated[int, Range(0, 1000)] = 30
    loss_per_image: bool = False
    """False pools the batch, since a crop without cracks has a Dice near 0 for any prediction."""
    choose_by: Literal["f1", "miou"] = "f1"

    def __post_init__(self) -> None:
        validate(vars(self), _RULES, "the training settings")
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


RECIPE_LIMIT = SizeLimit(0.1, "a recipe")
_RULES = field_rules(TrainingSettings)
CHOICES = {name: get_args(_RULES[name].kind) for name in ("loss", "encoder_weights")}


def read_recipe(recipe: str | Path) -> dict[str, Any]:
    """The recipe's settings, on top of those of the built-in recipe that it names as `base`.

    Only the keys are checked here, since an option of the command may still replace a value.
    """
    from edgecrack.models.settings import BASELINE_RULES, RIFT_RULES  # This loads torch.

    built_in = {f.stem: f for f in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}
    file, names = built_in.get(str(recipe), Path(recipe)), " or ".join(built_in)
    if not file.is_file():
        raise EdgecrackError(f"The recipe {recipe} does not exist. Name {names}, or a TOML file.")
    settings = read_toml(file, RECIPE_LIMIT)
    if not settings:
        raise EdgecrackError(f"{file} holds no settings.")
    base = settings.pop("base", None)
    if base is not None and str(base) not in built_in:
        raise EdgecrackError(f"In {file}, base must be {names}, not {base!r}.")
    if misplaced := settings.keys() & {*RIFT_RULES, *BASELINE_RULES}:
        raise EdgecrackError(f"In {file}, {min(misplaced)} belongs below a [network] line.")
    check_keys(settings, _RULES, file)
    network = settings.get("network")
    if isinstance(network, dict) and (misplaced := network.keys() & {"base", *_RULES}):
        raise EdgecrackError(f"In {file}, {min(misplaced)} belongs above the line [network].")
    return (read_recipe(base) if base else {}) | settings
