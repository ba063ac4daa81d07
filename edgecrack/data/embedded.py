"""Pictures that LabelMe stores inside its JSON files."""

import base64
from io import BytesIO
from pathlib import Path

from edgecrack.data.limits import LABELME
from edgecrack.data.text import read_json
from edgecrack_runtime.errors import EdgecrackError


class EmbeddedPicture(BytesIO):
    def __init__(self, label_file: Path) -> None:
        self._label_file = label_file
        try:
            super().__init__(base64.b64decode(read_json(label_file, LABELME)["imageData"]))
        except (ValueError, TypeError, KeyError) as error:
            raise EdgecrackError(f"{self} is damaged.") from error

    def __repr__(self) -> str:
        return f"The imageData in {self._label_file}"
