"""ONNX Runtime on the CPU: it runs everywhere, and is the reference where torch is absent."""

from typing import Any

import numpy as np
import onnxruntime

from edgecrack_runtime.arrays import Floats
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines.pooled import PooledEngine, cores, stream_slots
from edgecrack_runtime.graphs.unsigned import to_unsigned

onnxruntime.disable_telemetry_events()


def open_session(onnx: bytes, threads: int = 0) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads
    # Spinning threads would take the cores that decoding and encoding need.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(
        onnx, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )


class OnnxRuntimeEngine(PooledEngine):
    def __init__(self, onnx: bytes, card: Card, streaming: bool, *, unsigned: bool = True) -> None:
        """Without `unsigned`, an INT8 file is computed as it is written: slower and less exact."""
        super().__init__(card, stream_slots() if streaming else 1)
        # Each slot's thread computes too, so the pool that they share gets the other cores.
        threads = cores() - self.slots + 1
        self._session = open_session(to_unsigned(onnx) if unsigned else onnx, threads)

    def logits(self, image: Floats) -> Floats:
        batch = np.ascontiguousarray(image.transpose(2, 0, 1)[None])
        logits: Floats = self._session.run(["logits"], {"image": batch})[0][0, 0]
        return logits
