import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from torch import nn
from torch.nn import functional

from edgecrack.deploy import counting
from edgecrack.engines import EngineConfig, benchmark
from edgecrack.io.folders import BUNDLED, find_model
from edgecrack.models import Network, architecture, count_macs, count_parameters
from edgecrack.models.weights import load_network
from edgecrack_runtime.preprocess import Preprocessing
from tests.doubles.install import fake_gpu


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(benchmark, "PROFILE_ROUND_S", 0)


class Attention(nn.Module):
    def forward(self, image):
        tokens = image.flatten(2).transpose(1, 2)[:, None].contiguous()
        return functional.scaled_dot_product_attention(tokens, tokens, tokens)


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (nn.Conv2d(3, 5, 3, stride=2, padding=1), 4 * 4 * 5 * 27),
        (nn.Conv2d(3, 3, (1, 5), padding=(0, 2), groups=3), 8 * 8 * 3 * 5),
        (nn.Linear(8, 7), 3 * 8 * 8 * 7),
        (Attention(), 2 * 64 * 64 * 3),
        (nn.GroupNorm(1, 3), 0),
    ],
    ids=["strided", "depthwise", "linear", "attention", "norm"],
)
def test_multiply_adds_of_one_layer(layer, expected):
    assert count_macs(layer, 8) == expected


@pytest.mark.parametrize(
    ("name", "count", "giga"), [("rift-t", 465_961, 1.39), ("rift-b", 1_688_977, 3.34)]
)
def test_rift_is_as_large_as_its_table_3_says_less_its_norms(name, count, giga):
    network = Network(architecture(name), Preprocessing(512))
    assert count_parameters(network) == count
    assert 0.98 * giga < count_macs(network, 512) / 1e9 < giga


@pytest.mark.parametrize("folder", [BUNDLED, Path(__file__).parents[2] / "fixtures/format-1/model"])
def test_the_graph_counts_what_pytorch_counts(folder):
    network, graph = load_network(find_model(folder)), onnx.load(folder / "model.fp32.onnx")
    assert counting.count_macs(graph, 96) == count_macs(network, 96)
    assert counting.count_parameters(graph) == pytest.approx(count_parameters(network), rel=0.02)


def test_one_exported_file_is_profiled_in_a_process_of_its_own(cli):
    ballast = np.ones(600_000_000, np.uint8)
    lone = shutil.copy(BUNDLED / "model.int8.onnx", ".")
    found = cli.json("bench", "--model", lone, "--size", 64)
    assert (found["parameters"], found["input_size"]) == (197_337, [64, 64])
    assert "onnxruntime" in [each["engine"] for each in found["measurements"]]
    for each in found["measurements"]:
        assert (each["precision"], each["problem"]) == ("int8", None)
        assert each["fps"] > 0 and each["latency_ms"] > 0
        assert 20 < each["peak_rss_mb"] < ballast.nbytes / 1e6


def test_an_engine_that_fails_is_listed_with_its_reason(cli, model_copy, monkeypatch):
    (model_copy / "model.int8.onnx").write_bytes(b"damaged")
    offered = [EngineConfig("onnxruntime", "int8"), EngineConfig("onnxruntime", "fp32")]
    monkeypatch.setattr(
        "edgecrack.deploy.bench.available_configs",
        lambda _, name: [config for config in offered if config.engine == name],
    )
    *_, worked, failed = cli("bench", "--model", model_copy, "--size", 64).stdout.splitlines()
    assert worked.split()[:2] == ["onnxruntime", "fp32"]
    assert "int8 does not work" in failed and "checksum" in failed
    offered.pop()
    assert "No engine" in cli.error("bench", "--model", model_copy, "--size", 64)


@pytest.mark.slow
def test_a_gpu_engine_reports_its_memory():
    with fake_gpu():
        config = EngineConfig("tensorrt", "fp16")
        result = benchmark.profile_configs(find_model("bundled"), [config], 64)[config]
    assert result.problem is None and result.gpu_memory_mb > 5


def test_a_bad_size_is_one_message(cli):
    assert "96 would work" in cli.error("bench", "--size", 100)
