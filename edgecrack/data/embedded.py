"""Pictures that LabelMe stores inside its JSON files."""

import base64
from io import BytesIO
from pathlib import Path
from typing import Any, cast

from edgecrack.data.limits import LABELME
from edgecrack.data.text import read_json
from edgecrack_runtime.errors import EdgecrackError


class _NamedStream(BytesIO):
    def __init__(self, content: bytes, name: str) -> None:
        super().__init__(content)
        self._name = name

    def __repr__(self) -> str:
        return self._name


def embedded_picture(encoded: Any, name: str) -> Path:
    """For `open_image`: Pillow opens a stream as it does a path. Messages call it `name`."""
    return cast(Path, _NamedStream(base64.b64decode(encoded), name))


def embedded_photograph(label_file: Path) -> Path:
    name = f"The imageData in {label_file}"
    try:
        return embedded_picture(read_json(label_file, LABELME)["imageData"], name)
    except (ValueError, TypeError, KeyError) as error:
        raise EdgecrackError(f"{name} is damaged.") from error
