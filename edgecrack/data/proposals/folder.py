"""The folder that `data propose` writes, and which of its earlier files may be replaced.

    images/NAME.jpg, images/NAME.json    the dataset, as LabelMe opens it
    for-cvat.zip                         the same frames, as CVAT imports them
    summary.json

CVAT's copy stays packed, so that the folder has only one label for each frame.
"""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import count
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from PIL import Image

from edgecrack.data.corrections import OWN_ARCHIVE_COMMENT, is_own_archive
from edgecrack.data.crack_values import normalise_name
from edgecrack.data.files.image_index import MAX_FOLDER_DEPTH
from edgecrack.data.files.paths import walk_folders
from edgecrack.data.provenance import CRACK, Provenance, polygons_digest, read_provenance
from edgecrack.data.shapes import CHECKED, Points
from edgecrack.io.results import SUMMARY_FILE, read_summary, refuse_to_replace
from edgecrack_runtime.arrays import RgbImage, image_size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import sha256, write_atomically
from edgecrack_runtime.sources.listing import list_images

IMAGES, CVAT_ARCHIVE = "images", "for-cvat.zip"
RESULT_NAMES = (IMAGES, CVAT_ARCHIVE, SUMMARY_FILE)
MAX_JPEG_SIDE = 65_500

_LABELME_VERSION = "5.5.0"
_MAX_STEM_BYTES = 160


@dataclass(frozen=True)
class WrittenFrame:
    name: str
    """The image's file name."""
    sha256: str
    """Of the image file followed by its label file."""


def proposed_images(folder: Path) -> list[Path]:
    """The images of an earlier proposal. Refuses a folder that holds a dataset of another kind."""
    if (archive := folder / CVAT_ARCHIVE).exists() and not is_own_archive(archive):
        refuse_to_replace([archive])
    images = list_images(folder / IMAGES) if (folder / IMAGES).is_dir() else []
    for image in images:
        if not image.with_suffix(".json").exists() and not read_provenance(image):
            raise EdgecrackError(
                f"{image} is neither a proposed frame nor labelled in LabelMe, so {folder} holds "
                "something else. Choose another --out."
            )
    return images


def replaceable_names(folder: Path) -> list[str]:
    """What `--overwrite` removes: the frames whose two files are byte for byte as written.

    An export from another tool may refer to any frame, so beside one, every frame stays. So does a
    frame that has a third file of its name, such as a mask.
    """
    images = proposed_images(folder)
    listed = read_summary(folder).get("frames")
    digests = {
        str(frame.get("sha256"))
        for frame in (listed if isinstance(listed, list) else ())
        if isinstance(frame, dict)
    }
    folders = walk_folders(folder, MAX_FOLDER_DEPTH) if images else []
    files = [path for inner in folders for path in inner.iterdir()]
    names, stems = [], Counter(path.stem for path in files)
    for image in () if any(map(_may_be_an_export, files)) else images:
        label = image.with_suffix(".json")
        is_alone = stems[image.stem] == 2 and label.is_file()
        if is_alone and sha256(image.read_bytes() + label.read_bytes()) in digests:
            names += [f"{IMAGES}/{label.name}", f"{IMAGES}/{image.name}"]
    return [*names, *RESULT_NAMES]


def _may_be_an_export(path: Path) -> bool:
    if path.name in RESULT_NAMES or path.name.startswith("."):
        return False
    is_json = path.suffix.lower() == ".json" and not path.with_suffix(".jpg").exists()
    return is_json or path.suffix.lower() in (".xml", ".zip")


class ProposalWriter:
    """Adds frames to a claimed folder, and never replaces a file. `close` writes CVAT's archive."""

    def __init__(self, folder: Path, source: str) -> None:
        self._folder, self._source = folder, source
        (folder / IMAGES).mkdir(exist_ok=True)
        self._taken = {normalise_name(path.stem) for path in (folder / IMAGES).iterdir()}
        self._cvat = Element("annotations")
        SubElement(self._cvat, "version").text = "1.1"
        labels = SubElement(SubElement(SubElement(self._cvat, "meta"), "task"), "labels")
        for name in (CRACK, CHECKED):
            SubElement(SubElement(labels, "label"), "name").text = name
        self._names: list[str] = []

    def add(
        self, stem: str, frame: int, *, image: RgbImage, polygons: Sequence[Points]
    ) -> WrittenFrame:
        name, (width, height) = f"{self._free_stem(stem)}.jpg", image_size(image)
        comment = Provenance(self._source, frame, polygons_digest(polygons)).to_comment()
        # Chroma subsampling would smear a hairline's colour into the road.
        Image.fromarray(image).save(
            jpeg := BytesIO(), "JPEG", quality=95, subsampling=0, comment=comment
        )
        outlines = [points.astype(int).tolist() for points in polygons]
        labelme = {
            "version": _LABELME_VERSION,
            "flags": {CHECKED: False},
            "shapes": [
                {"label": CRACK, "points": points, "shape_type": "polygon", "flags": {}}
                for points in outlines
            ],
            "imagePath": name,
            "imageData": None,
            "imageHeight": height,
            "imageWidth": width,
        }
        path, label = self._folder / IMAGES / name, (json.dumps(labelme) + "\n").encode()
        write_atomically(path, jpeg.getvalue())
        write_atomically(path.with_suffix(".json"), label)

        about = {"id": len(self._names), "name": name, "width": width, "height": height}
        entry = SubElement(self._cvat, "image", {key: str(value) for key, value in about.items()})
        for points in outlines:
            written = ";".join(f"{x},{y}" for x, y in points)
            SubElement(entry, "polygon", label=CRACK, source="auto", occluded="0", points=written)
        self._names.append(name)
        return WrittenFrame(name, sha256(jpeg.getvalue() + label))

    def close(self) -> None:
        if not self._names:
            return
        indent(self._cvat)
        # Not in memory, as `write_atomically` would have it: the images may take gigabytes.
        unfinished = self._folder / f".{CVAT_ARCHIVE}.part"
        try:
            with zipfile.ZipFile(unfinished, "w", strict_timestamps=False) as archive:
                archive.comment = OWN_ARCHIVE_COMMENT
                archive.writestr("annotations.xml", tostring(self._cvat, "utf-8"))
                for name in self._names:
                    archive.write(self._folder / IMAGES / name, f"{IMAGES}/{name}")
            unfinished.replace(self._folder / CVAT_ARCHIVE)
        finally:
            unfinished.unlink(missing_ok=True)

    def _free_stem(self, wanted: str) -> str:
        """Without the characters that XML, an archive or another system's disk could not hold."""
        plain = re.sub(r"^[. ]|[^\w. ()-]", "_", wanted).encode()[-_MAX_STEM_BYTES:]
        base = plain.decode(errors="ignore").lstrip(". ")
        stems = (base if number == 1 else f"{base}_{number}" for number in count(1))
        stem = next(each for each in stems if normalise_name(each) not in self._taken)
        self._taken.add(normalise_name(stem))
        return stem
