"""The studies: the training runs behind each row of each table, and the papers' figures for it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from edgecrack.models.rift_variants import ABLATIONS
from edgecrack.training.settings import DEFAULT_LOSS, PAPERS_LOSSES

SEEDS = (42, 0, 100)
FOLDS = 5
RIFT_DATASETS = ("CrackMap", "DeepCrack", "Crack500", "CamCrack789")
DEPLOYED = {
    "fp16": ("onnxruntime", "fp16"),
    "bf16": ("openvino", "bf16"),
    "int8": ("onnxruntime", "int8"),
    "int8-openvino": ("openvino", "int8"),
}
"""The engine and precision behind each of these keys of a record's scores."""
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


Figures = dict[str, tuple[float | None, ...]]
"""A paper's figures for each row of a table, in the order of the table's columns."""

# RIFT's Tables 1 and 12.
PUBLISHED_RIFT: Figures = {
    "rift-t, CrackMap": (81.2, 77.8, 78.7, 77.5, 89.5, 86.1),
    "rift-b, CrackMap": (82.7, 80.0, 80.6, 80.0, 91.1, 88.0),
    "rift-t, DeepCrack": (92.0, 91.5, 92.2, 92.4, 96.2, 94.7, 14.9),
    "rift-b, DeepCrack": (92.0, 91.5, 92.0, 92.7, 96.3, 94.8, 15.9),
    "rift-t, Crack500": (79.2, 74.3, 75.5, 78.4, 82.4, 67.4, 5.8),
    "rift-b, Crack500": (79.4, 74.7, 76.2, 78.7, 82.0, 68.3, 6.2),
    "rift-t, CamCrack789": (85.6, 83.2, 84.1, 84.4, 92.2, 94.5, 16.1),
    "rift-b, CamCrack789": (86.1, 83.9, 84.9, 85.2, 93.0, 94.7, 13.4),
}
# RIFT's Tables 4, 5 and 9 to 11.
PUBLISHED_ABLATIONS: Figures = {
    "rift-b, CrackMap": (83.0, 80.5, 81.3, 80.3),
    "local-only, CrackMap": (82.5, 79.7, 80.3, 79.4),
    "local-gated-decoder, CrackMap": (82.1, 79.0, 79.4, 79.3),
    "directional-plain-decoder, CrackMap": (82.5, 79.7, 79.8, 79.9),
    "freq-laplacian, CrackMap": (81.4, 78.1, 78.5, 78.3),
    "freq-sobel, CrackMap": (82.2, 79.2, 79.7, 79.3),
    "freq-average, CrackMap": (82.4, 79.5, 80.0, 79.8),
    "context, CrackMap": (82.6, None, None, 80.0),
    "freq-context, CrackMap": (82.2, None, None, 79.5),
    "soft-direction-competition, CrackMap": (80.8, 77.3, 77.6, 77.3),
    "multi-diagonal, CrackMap": (82.0, 78.9, 79.4, 79.0),
    "sk-7-9-13-13, CrackMap": (82.9, 80.3, 81.2, 78.7),
    "sk-7-11-13-13, CrackMap": (82.8, 80.1, 80.3, 80.2),
    "sk-7-11-13-17, CrackMap": (82.1, 79.4, 80.1, 79.8),
    "sk-9-11-13-13, CrackMap": (82.7, 80.0, 80.9, 79.6),
    "rift-b, DeepCrack": (92.1, None, None, 92.7),
    "local-only, DeepCrack": (92.1, None, None, 92.1),
    "local-gated-decoder, DeepCrack": (91.9, None, None, 92.8),
    "directional-plain-decoder, DeepCrack": (92.1, None, None, 92.9),
    "freq-laplacian, DeepCrack": (91.4, None, None, 92.1),
    "context, DeepCrack": (91.6, None, None, 92.3),
    "freq-context, DeepCrack": (91.9, None, None, 92.2),
}
# RIFT's Table 16: mIoU on another set.
PUBLISHED_TRANSFER = {
    "rift-t, CrackMap": {"DeepCrack": 82.7, "CamCrack789": 69.6, "Crack500": 68.3},
    "rift-b, CrackMap": {"DeepCrack": 83.0, "CamCrack789": 70.8, "Crack500": 69.9},
    "rift-t, DeepCrack": {"Crack500": 64.4, "CamCrack789": 81.7, "CrackMap": 73.8},
    "rift-b, DeepCrack": {"Crack500": 65.3, "CamCrack789": 81.3, "CrackMap": 68.8},
    "rift-t, Crack500": {"DeepCrack": 89.1, "CamCrack789": 77.9, "CrackMap": 82.9},
    "rift-b, Crack500": {"DeepCrack": 89.1, "CamCrack789": 76.7, "CrackMap": 81.5},
    "rift-t, CamCrack789": {"DeepCrack": 90.8, "Crack500": 64.7, "CrackMap": 77.8},
    "rift-b, CamCrack789": {"DeepCrack": 91.3, "Crack500": 64.2, "CrackMap": 77.1},
}
# The clDice paper's Tables 9 and 10.
PUBLISHED_CLDICE: Figures = {
    "segformer-b5, bce, CrackForest": (81.1, 68.9, 87.3, 13.2),
    "segformer-b5, dice, CrackForest": (84.1, 73.2, 90.0, 12.6),
    "segformer-b5, iou, CrackForest": (84.2, 73.5, 90.0, 11.9),
    "segformer-b5, dice+bce, CrackForest": (84.3, 73.3, 90.5, 11.7),
    "segformer-b5, iou+bce, CrackForest": (84.4, 73.6, 91.0, 5.8),
    "segformer-b5, cldice+dice, CrackForest": (87.4, 78.0, 93.6, 4.3),
    "segformer-b5, cldice+iou, CrackForest": (86.2, 76.1, 92.5, 5.8),
    "unet++, bce, CrackForest": (89.5, 81.7, 94.0, 9.1),
    "unet++, dice, CrackForest": (90.0, 82.1, 94.1, 8.4),
    "unet++, iou, CrackForest": (89.1, 80.6, 93.6, 10.3),
    "unet++, dice+bce, CrackForest": (91.2, 84.3, 94.2, 10.9),
    "unet++, iou+bce, CrackForest": (90.7, 82.3, 94.8, 7.7),
    "unet++, cldice+dice, CrackForest": (92.1, 85.5, 96.4, 8.2),
    "unet++, cldice+iou, CrackForest": (92.3, 85.9, 95.7, 7.5),
    "segformer-b5, bce, EdmCrack600": (66.0, 52.0, 65.1, 38.7),
    "segformer-b5, dice, EdmCrack600": (72.0, 58.3, 75.5, 37.7),
    "segformer-b5, iou, EdmCrack600": (73.8, 59.9, 77.3, 35.9),
    "segformer-b5, dice+bce, EdmCrack600": (73.7, 59.7, 77.3, 34.2),
    "segformer-b5, iou+bce, EdmCrack600": (73.9, 60.0, 78.2, 26.7),
    "segformer-b5, cldice+dice, EdmCrack600": (77.1, 64.1, 79.8, 23.3),
    "segformer-b5, cldice+iou, EdmCrack600": (76.1, 62.6, 79.4, 22.1),
    "unet++, bce, EdmCrack600": (78.1, 65.0, 81.3, 40.6),
    "unet++, dice, EdmCrack600": (81.1, 69.1, 83.8, 34.4),
    "unet++, iou, EdmCrack600": (80.3, 68.2, 83.6, 29.4),
    "unet++, dice+bce, EdmCrack600": (81.9, 70.1, 85.3, 30.2),
    "unet++, iou+bce, EdmCrack600": (81.3, 69.3, 84.2, 31.4),
    "unet++, cldice+dice, EdmCrack600": (82.4, 70.9, 85.0, 29.3),
    "unet++, cldice+iou, EdmCrack600": (83.0, 72.0, 85.2, 28.3),
}


@dataclass(frozen=True)
class Run:
    name: str
    dataset: str
    paper: str | None
    """The name of both the recipe and the protocol. None means edgecrack's defaults."""
    settings: dict[str, Any]
    fold: int | None = None
    deployed: bool = False
    """Whether it is also scored on the other datasets, and in the precisions of DEPLOYED."""


@dataclass(frozen=True)
class Study:
    paper: str | None
    rows: dict[str, list[Run]]
    """The runs of each row of the table, whose figures are averaged."""
    published: Figures = field(default_factory=dict)


def _rift_runs(dataset: str, arch: str, variant: str = "", **network: Any) -> list[Run]:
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


def _default_recipe_runs(dataset: str, arch: str, loss: str) -> list[Run]:
    name = f"{dataset}_{arch}_defaults" + f"_{loss}" * (loss != DEFAULT_LOSS)
    settings, deployed = {"arch": arch, "loss": loss}, arch == "rift-e"
    return [
        Run(f"{name}_seed-{seed}", dataset, None, settings | {"seed": seed}, deployed=deployed)
        for seed in SEEDS
    ]


def _fold_runs(dataset: str, name: str, settings: dict[str, Any]) -> list[Run]:
    return [
        Run(f"{dataset}_{name}_fold-{fold}", dataset, "cldice", settings, fold)
        for fold in range(FOLDS)
    ]


def _scratch_runs(arch: str, loss: str) -> list[Run]:
    settings = {"arch": arch, "loss": loss, **FROM_SCRATCH}
    return _fold_runs("CrackForest", f"{arch}_{loss}_scratch", settings)


def _pretrained_runs(arch: str, loss: str, encoder: str) -> list[Run]:
    """They have the recipe of `_scratch_runs`, and an encoder that was trained on ImageNet."""
    settings = {"arch": arch, "loss": loss, **FROM_SCRATCH, "encoder_weights": "imagenet"}
    settings["network"] = {"encoder": encoder}
    return _fold_runs("CrackForest", f"{arch}_{loss}_pretrained", settings)


def _cldice_runs(dataset: str, arch: str, loss: str, **changes: float) -> list[Run]:
    defaults = {"cldice_weight": LAMBDAS[dataset], "cldice_iterations": 30}
    varied = [f"{name}-{value}" for name, value in changes.items() if value != defaults[name]]
    settings = {"arch": arch, "loss": loss, **defaults, **changes}
    return _fold_runs(dataset, "_".join([arch, loss, *varied]), settings)


def _sweep(setting: str, values: Iterable[float]) -> Study:
    rows = {
        f"{arch}, {loss}, {data}, {value}": _cldice_runs(data, arch, loss, **{setting: value})
        for data, arch, loss, value in product(
            LAMBDAS, CLDICE_NETWORKS, ("cldice+dice", "cldice+iou"), values
        )
    }
    return Study("cldice", rows)


def _rift_b_runs(dataset: str, variant: str, network: dict[str, Any]) -> list[Run]:
    """Unmodified RIFT-B has the same runs as in the `rift` study, and shares their records."""
    plain = network in ({}, {"kernel_size": 13})
    return _rift_runs(dataset, "rift-b", "" if plain else variant, **({} if plain else network))


STUDIES = {
    "rift": Study(
        "rift",
        {
            f"{a}, {data}": _rift_runs(data, a)
            for data, a in product(RIFT_DATASETS, ("rift-t", "rift-b"))
        },
        PUBLISHED_RIFT,
    ),
    "defaults": Study(
        None,
        {
            f"{arch}, {loss}, {data}": _default_recipe_runs(data, arch, loss)
            for data, loss, arch in product(
                RIFT_DATASETS[:2], ("dice+bce", DEFAULT_LOSS), ("rift-t", "rift-e")
            )
        },
    ),
    "ablations": Study(
        "rift",
        {
            f"{variant}, {data}": _rift_b_runs(data, variant, network)[:1]
            for data in RIFT_DATASETS[:2]
            for variant, network in {"rift-b": {}, **ABLATIONS}.items()
        },
        PUBLISHED_ABLATIONS,
    ),
    "kernels": Study(
        "rift",
        {
            f"{size}, {data}": _rift_b_runs(data, f"kernel-{size}", {"kernel_size": size})
            for data, size in product(RIFT_DATASETS[:2], range(5, 17, 2))
        },
    ),
    "losses": Study("cldice", {loss: _scratch_runs("rift-t", loss) for loss in PAPERS_LOSSES}),
    "baselines": Study(
        "cldice",
        {
            "unet++": _scratch_runs("unet++", "dice+bce"),
            "unet++, pretrained": _pretrained_runs(
                "unet++", "dice+bce", "timm/densenet121.tv_in1k"
            ),
            "segformer-b0": _scratch_runs("segformer-b0", "dice+bce"),
        },
    ),
    "cldice": Study(
        "cldice",
        {
            f"{arch}, {loss}, {data}": _cldice_runs(data, arch, loss)
            for data, arch, loss in product(LAMBDAS, CLDICE_NETWORKS, PAPERS_LOSSES)
        },
        PUBLISHED_CLDICE,
    ),
    "iterations": _sweep("cldice_iterations", range(5, 40, 5)),
    "lambda": _sweep("cldice_weight", [step / 10 for step in range(1, 10)]),
}
