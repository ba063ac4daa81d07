"""The trained model that a run starts from, with `--from`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgecrack.folders import find_model
from edgecrack_runtime.card import Card
from edgecrack_runtime.errors import EdgecrackError

if TYPE_CHECKING:
    from torch import Tensor

FINE_TUNING: dict[str, Any] = {"optimizer": "muon", "learning_rate": 5e-4, "bce_weight": 3.0}
"""For a RIFT-E, in place of the defaults. Chosen on CrackMap, outside its test list."""


@dataclass(frozen=True)
class Origin:
    model: str
    """`bundled`, or the absolute path of a model folder."""
    card: Card

    @classmethod
    def of(cls, model: str | Path) -> "Origin":
        from edgecrack.models.weights import load_network

        stored = find_model(model).origin()
        load_network(stored)  # Missing or damaged weights are refused before anything is written.
        return cls("bundled" if model == "bundled" else str(stored.path.resolve()), stored.card)

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """`given`, with the model's network and its way of resizing."""
        own, sizing = self.card.architecture, self.card.preprocessing
        asked = {"arch": given.get("arch", own.name), **given.get("network", {})}
        has = {"arch": own.name, **own.settings}
        for name, value in asked.items():
            if value != has.get(name):
                raise EdgecrackError(
                    f"--from keeps the network of {self.model}, a {own.name}, so {name} cannot be "
                    f"{value}. Leave that out of the options and the recipe, or leave out --from."
                )
        kept = {"arch": own.name, "network": own.settings, "encoder_weights": "none"}
        tuning = FINE_TUNING if own.name == "rift-e" else {}
        return tuning | {"size": sizing.size, "resize": sizing.resize, **given} | kept

    def weights(self) -> "dict[str, Tensor]":
        from edgecrack.models.weights import copy_weights, load_network

        stored = find_model(self.model)
        if stored.card.weights_sha256 != self.card.weights_sha256:
            raise EdgecrackError(
                f"{self.model} has changed since this run began from it. Start the run again, "
                "with --overwrite in place of --resume."
            )
        return copy_weights(load_network(stored))
