"""A GeoJSON file that is whole after every addition."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from edgecrack.surveying.camera import Doubles
from edgecrack_runtime.sinks.growing import kept_on_disk

_HEAD, _TAIL = b'{"type":"FeatureCollection","features":[', b"\n]}\n"


def feature(degrees: Doubles | None, properties: Mapping[str, object], area: bool = False) -> str:
    points = None if degrees is None else degrees.round(8).tolist()
    geometry = points and {
        "type": "Polygon" if area else "LineString",
        "coordinates": [points] if area else points,
    }
    whole = {"type": "Feature", "properties": properties, "geometry": geometry}
    return json.dumps(whole, separators=(",", ":"), allow_nan=False)


class GrowingFeatures:
    def __init__(self, path: Path) -> None:
        with ExitStack() as opened:
            self._file = opened.enter_context(path.open("wb", buffering=0))
            opened.enter_context(kept_on_disk(path))
            self._file.write(_HEAD + _TAIL)
            self._whole_bytes = len(_HEAD)
            self.close = opened.pop_all().close

    def add(self, features: Iterable[str]) -> None:
        text = "".join(f",\n{each}" for each in features).encode()
        text = text[1:] if self._whole_bytes == len(_HEAD) else text
        try:
            self._write(text + _TAIL)
        except OSError:
            os.ftruncate(self._file.fileno(), self._whole_bytes + len(_TAIL))
            self._write(_TAIL)
            raise
        self._whole_bytes += len(text)

    def _write(self, content: bytes) -> None:
        self._file.seek(self._whole_bytes)
        while content:
            content = content[self._file.write(content) :]
