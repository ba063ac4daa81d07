"""The papers' experiments and our own: which runs make each row of each table."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from edgecrack.models.rift_variants import ABLATIONS
from edgecrack.training.settings import OWN_LOSS, PAPERS_LOSSES
from tools.papers import published

SEEDS = (42, 0, 100)
FOLDS = 5
RIFT_SETS = ("CrackMap", "DeepCrack", "Crack500", "CamCrack789")
DEPLOYED = {
    "fp16": ("onnxruntime", "fp16"),
    "bf16": ("openvino", "bf16"),
    "int8": ("onnxruntime", "int8"),
    "int8-openvino": ("openvino", "int8"),
}
LAMBDAS = {"CrackForest": 0.4, "EdmCrack600": 0.5}
CLDICE_NETWORKS = ("unet++", "segformer-b5")
FROM_SCRATCH = {
    "encoder_weights": "none",
    "epochs": 50,
    "learning_rate": 2e-3,
    "schedule": "poly-warm-up",
    "start_from_no_crack": True,
}
"""The clDice paper's rate of 1e-4 suits a pretrained encoder. From scratch it does not converge."""


@dataclass(frozen=True)
class Run:
    name: str
    dataset: str
    paper: str | None
    """Names both the recipe and the protocol. None stands for edgecrack's defaults."""
    settings: dict[str, Any]
    fold: int | None = None
    deployed: bool = False
    """Also scored on the other sets, and in the precisions of DEPLOYED."""


@dataclass(frozen=True)
class Study:
    paper: str | None
    rows: dict[str, list[Run]]
    """A row's figure is the mean of its runs."""
    papers_figures: published.Figures = field(default_factory=dict)


def _rift(dataset: str, arch: str, variant: str = "", **network: Any) -> list[Run]:
    name = "_".join(filter(None, (dataset, arch, variant)))
    return [
        Run(
            f"{name}_seed-{seed}",
            dataset,
            "rift",
            {"arch": arch, "seed": seed, "network": network},
            deployed=not variant,
        )
        for seed in SEEDS
    ]


def _own(dataset: str, arch: str, loss: str) -> list[Run]:
    name = f"{dataset}_{arch}_defaults" + f"_{loss}" * (loss != OWN_LOSS)
    settings, deployed = {"arch": arch, "loss": loss}, arch == "rift-e"
    return [
        Run(f"{name}_seed-{seed}", dataset, None, settings | {"seed": seed}, deployed=deployed)
        for seed in SEEDS
    ]


def _folds(dataset: str, name: str, settings: dict[str, Any]) -> list[Run]:
    return [
        Run(f"{dataset}_{name}_fold-{fold}", dataset, "cldice", settings, fold)
        for fold in range(FOLDS)
    ]


def _from_scratch(arch: str, loss: str) -> list[Run]:
    settings = {"arch": arch, "loss": loss, **FROM_SCRATCH}
    return _folds("CrackForest", f"{arch}_{loss}_scratch", settings)


def _cldice(dataset: str, arch: str, loss: str, **changes: float) -> list[Run]:
    usual = {"cldice_weight": LAMBDAS[dataset], "cldice_iterations": 30}
    varied = [f"{name}-{value}" for name, value in changes.items() if value != usual[name]]
    settings = {"arch": arch, "loss": loss, **usual, **changes}
    return _folds(dataset, "_".join([arch, loss, *varied]), settings)


def _sweep(setting: str, values: Iterable[float]) -> Study:
    rows = {
        f"{arch}, {loss}, {data}, {value}": _cldice(data, arch, loss, **{setting: value})
        for data, arch, loss, value in product(
            LAMBDAS, CLDICE_NETWORKS, ("cldice+dice", "cldice+iou"), values
        )
    }
    return Study("cldice", rows)


def _rift_b(dataset: str, variant: str, network: dict[str, Any]) -> list[Run]:
    """Plain RIFT-B is the `rift` study's run, whose record serves here too."""
    plain = network in ({}, {"kernel_size": 13})
    return _rift(dataset, "rift-b", "" if plain else variant, **({} if plain else network))


STUDIES = {
    "rift": Study(
        "rift",
        {f"{a}, {data}": _rift(data, a) for data, a in product(RIFT_SETS, ("rift-t", "rift-b"))},
        published.RIFT,
    ),
    "defaults": Study(
        None,
        {
            f"{arch}, {loss}, {data}": _own(data, arch, loss)
            for data, loss, arch in product(
                RIFT_SETS[:2], ("dice+bce", OWN_LOSS), ("rift-t", "rift-e")
            )
        },
    ),
    "ablations": Study(
        "rift",
        {
            f"{variant}, {data}": _rift_b(data, variant, network)[:1]
            for data in RIFT_SETS[:2]
            for variant, network in {"rift-b": {}, **ABLATIONS}.items()
        },
        published.ABLATIONS,
    ),
    "kernels": Study(
        "rift",
        {
            f"{size}, {data}": _rift_b(data, f"kernel-{size}", {"kernel_size": size})
            for data, size in product(RIFT_SETS[:2], range(5, 17, 2))
        },
    ),
    "losses": Study("cldice", {loss: _from_scratch("rift-t", loss) for loss in PAPERS_LOSSES}),
    "baselines": Study(
        "cldice", {arch: _from_scratch(arch, "dice+bce") for arch in ("unet++", "segformer-b0")}
    ),
    "cldice": Study(
        "cldice",
        {
            f"{arch}, {loss}, {data}": _cldice(data, arch, loss)
            for data, arch, loss in product(LAMBDAS, CLDICE_NETWORKS, PAPERS_LOSSES)
        },
        published.CLDICE,
    ),
    "iterations": _sweep("cldice_iterations", range(5, 40, 5)),
    "lambda": _sweep("cldice_weight", [step / 10 for step in range(1, 10)]),
}
