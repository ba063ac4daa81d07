"""`edgecrack import`."""

from dataclasses import dataclass
from pathlib import Path

from edgecrack.io import model_folders
from edgecrack.io.arguments import as_optional_path, as_path
from edgecrack_runtime.errors import EdgecrackError, require_extra


@dataclass(frozen=True)
class ImportResult:
    model: str
    arch: str
    parameters: int
    size: int


def import_checkpoint(
    checkpoint: str | Path, *, out: str | Path | None = None, overwrite: bool = False
) -> ImportResult:
    """Make a model folder from a checkpoint of RIFT's authors, running no code from the file."""
    require_extra("train", "Importing a checkpoint")
    from edgecrack.models import count_parameters
    from edgecrack.models.rift_checkpoints import read_checkpoint
    from edgecrack.models.weights import save_model

    file, target = as_path("checkpoint", checkpoint), as_optional_path("out", out)
    try:
        network, card = read_checkpoint(file)
    except (TypeError, ValueError, ArithmeticError, IndexError) as error:
        raise EdgecrackError(
            f"{file} does not hold the published RIFT: its settings or shapes are not valid "
            f"({error})."
        ) from error
    with (
        model_folders.claim_model_folder(target, overwrite) as folder,
        model_folders.replacing_model(folder) as staged,
    ):
        save_model(staged, network, card)
    return ImportResult(
        model=str(folder),
        arch=card.architecture.name,
        parameters=count_parameters(network),
        size=card.preprocessing.size,
    )
