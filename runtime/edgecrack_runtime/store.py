"""Opens a stored model, which is a model folder or one exported file, and checks its files."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from edgecrack_runtime.card import MAX_CARD_BYTES, Card, parse_card
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import sha256, write_atomically

CARD_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
FILE_PRECISIONS = ("fp32", "fp16", "int8")
CARD_KEY = "edgecrack.card"
PRECISION_KEY = "edgecrack.precision"
CHECKSUM_KEY = "edgecrack.sha256"
BLANK_CHECKSUM = "-" * 64
"""A file holds its own checksum, which is computed with this placeholder in that position."""
_GRAPH, _METADATA_PROPS, _KEY, _VALUE = 7, 14, 1, 2
"""The numbers of these fields in onnx.proto."""
_EXTERNAL_DATA = re.compile(rb"location(?<=[\x08\x00]location)")
"""Matches the protobuf key under which a tensor refers to another file, however the key's length
is padded. The raw bytes are searched, because every engine opens that file while it parses."""


def onnx_name(precision: str) -> str:
    return f"model.{precision}.onnx"


@dataclass(frozen=True)
class StoredModel:
    path: Path
    card: Card
    onnx_files: dict[str, Path]
    """By precision; only those that are present."""
    weights_file: Path | None

    def read_onnx(self, precision: str) -> bytes:
        record = self.card.exports.get(precision)
        file = self.onnx_files[precision]
        return _refuse_external_data(_read_verified(file, record.sha256 if record else None), file)

    def read_weights(self) -> bytes:
        if self.weights_file is None:
            raise EdgecrackError(f"{self.path} comes without {WEIGHTS_FILE}, which PyTorch needs.")
        return _read_verified(self.weights_file, self.card.weights_sha256)

    def origin(self) -> "StoredModel":
        """The model folder that a single exported file still lies in, or else the model itself."""
        if self.path.is_file() and (self.path.parent / CARD_FILE).is_file():
            folder = open_model(self.path.parent)
            if folder.card.weights_sha256 == self.card.weights_sha256:
                return folder
        return self


def open_model(path: Path) -> StoredModel:
    if not path.exists():
        raise EdgecrackError(f"The model {path} does not exist.")
    if path.is_dir():
        return _open_folder(path)
    if path.name in (CARD_FILE, WEIGHTS_FILE):
        return _open_folder(path.parent)
    if path.suffix in (".pth", ".pt"):
        raise EdgecrackError(
            f"{path} is a PyTorch checkpoint. `edgecrack import` makes a model folder of it."
        )
    return _open_file(path)


def write_card(folder: Path, card: Card) -> None:
    write_atomically(folder / CARD_FILE, card.to_json().encode())


def _open_folder(folder: Path) -> StoredModel:
    card_file, weights_file = folder / CARD_FILE, folder / WEIGHTS_FILE
    if not card_file.is_file():
        raise EdgecrackError(
            f"{folder} is not a model folder: it has no {CARD_FILE}. Name a folder that a "
            "finished `edgecrack train` wrote, or one exported .onnx file."
        )
    with card_file.open("rb") as file:
        card = parse_card(file.read(MAX_CARD_BYTES + 1), card_file)
    listed = {p: folder / onnx_name(p) for p in FILE_PRECISIONS if p in card.exports}
    present = {precision: file for precision, file in listed.items() if file.is_file()}
    if not present and not weights_file.is_file():
        raise EdgecrackError(f"{folder} has a card, but neither {WEIGHTS_FILE} nor an ONNX file.")
    return StoredModel(folder, card, present, weights_file if weights_file.is_file() else None)


def _open_file(file: Path) -> StoredModel:
    content = _refuse_external_data(file.read_bytes(), file)
    metadata = _read_metadata(content, file)
    if CARD_KEY not in metadata:
        raise EdgecrackError(
            f"{file} carries no edgecrack card, so its preprocessing and threshold are unknown. "
            "Use a file that `edgecrack export` wrote."
        )
    if checksum := metadata.get(CHECKSUM_KEY):
        blanked = content.replace(checksum.encode(), BLANK_CHECKSUM.encode())
        if sha256(blanked) != checksum:
            raise EdgecrackError(
                f"{file} is damaged, or was changed after export: its checksum does not match. "
                "Copy it or export it again."
            )
    card, precision = parse_card(metadata[CARD_KEY], file), metadata.get(PRECISION_KEY)
    if precision not in card.exports:
        raise EdgecrackError(f"{file} is damaged: its card does not list the file's precision.")
    return StoredModel(file, card, {precision: file}, None)


def _read_metadata(onnx: bytes, file: Path) -> dict[str, str]:
    """With protobuf alone: the base install lacks onnx, and ONNX Runtime can abort on a Jetson."""

    def field(message: bytes, number: int) -> list[bytes]:
        fields: Any = UnknownFieldSet(Empty.FromString(message))
        return [f.data for f in fields if f.field_number == number and isinstance(f.data, bytes)]

    try:
        if not field(onnx, _GRAPH):
            raise DecodeError
        return {
            b"".join(field(entry, _KEY)).decode(): b"".join(field(entry, _VALUE)).decode()
            for entry in field(onnx, _METADATA_PROPS)
        }
    except (DecodeError, UnicodeDecodeError) as error:
        raise EdgecrackError(
            f"{file} is damaged, or is not an ONNX file. Copy it or export it again."
        ) from error


def _refuse_external_data(onnx: bytes, file: Path) -> bytes:
    if _EXTERNAL_DATA.search(onnx):
        raise EdgecrackError(
            f"{file} refers to data in other files, which a model may not read. Use a file that "
            "`edgecrack export` wrote."
        )
    return onnx


def _read_verified(file: Path, expected_sha256: str | None) -> bytes:
    content = file.read_bytes()
    if expected_sha256 and sha256(content) != expected_sha256:
        raise EdgecrackError(
            f"{file} is damaged, or belongs to another model: its checksum is not the one in "
            f"{CARD_FILE}. Restore it from a copy, or make it again."
        )
    return content
