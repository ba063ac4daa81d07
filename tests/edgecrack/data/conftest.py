import base64
import io
import json
import zlib
from itertools import groupby, product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from edgecrack.data.dataset import open_dataset
from edgecrack_runtime.errors import EdgecrackError


class Builder:
    """Writes a small dataset. Each name gets a photograph of its own."""

    def __init__(self, root):
        self.root = root
        self.crack = np.zeros((48, 64), bool)
        self.crack[10:18, 5:50] = self.crack[18:40, 44:46] = True

    def path(self, name):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return self.root / name

    def image(self, name, content=None, **options):
        if content is None:
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            content = rng.integers(0, 256, (48, 64, 3), np.uint8)
        image = content if isinstance(content, Image.Image) else Image.fromarray(content)
        image.save(self.path(name), **options)

    def text(self, name, content):
        self.path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.root / name

    def pairs(self, stems, images="images", masks="masks", mask=None):
        for stem in stems:
            self.image(f"{images}/{stem}.png")
            self.image(f"{masks}/{stem}.png", self.crack if mask is None else mask)

    def open(self, *crack_values):
        values = frozenset(crack_values) or None
        return open_dataset(self.root, seed=0, crack_values=values, for_training=False)

    def masks(self, *crack_values):
        return self.masks_of(self.open(*crack_values))

    def error(self, *crack_values):
        with pytest.raises(EdgecrackError) as caught:
            self.open(*crack_values)
        return str(caught.value)

    @staticmethod
    def masks_of(dataset):
        return {s.name: s.read()[1] for s in dataset.train + dataset.val + dataset.test}


@pytest.fixture
def build(tmp_path):
    return Builder(tmp_path / "roads")


class Labels:
    """Writes labels as the tools do. Independent of the readers."""

    CRACK = ((5, 10), (50, 10), (50, 18), (46, 18), (46, 40), (44, 40), (44, 18), (5, 18))
    """The outline of `Builder.crack`."""
    FLAT = tuple(number for point in CRACK for number in point)

    def __init__(self, build):
        self.build = build

    def json(self, name, content):
        return self.build.text(name, json.dumps(content, indent=1, ensure_ascii=False))

    def coco(self, name, file_names, *annotations, categories=("crack",), size=(64, 48)):
        """Every image gets the annotations: each a segmentation, or (category id, segmentation)."""
        listed = [a if isinstance(a, tuple) else (1, a) for a in annotations or [[self.FLAT]]]
        content = {
            "categories": [{"id": i, "name": n} for i, n in enumerate(categories, 1)],
            "images": [
                {"id": i, "file_name": n, "width": size[0], "height": size[1]}
                for i, n in enumerate(file_names)
            ],
            "annotations": [
                {"id": number, "image_id": i, "category_id": category, "segmentation": drawn}
                for number, (i, (category, drawn)) in enumerate(
                    product(range(len(file_names)), listed)
                )
            ],
        }
        self.json(name, content)
        return json.loads(json.dumps(content))

    def shape(self, kind="polygon", points=CRACK, label="crack", **more):
        return {"label": label, "points": points, "shape_type": kind, **more}

    def labelme(self, name, *shapes, **keys):
        content = {
            "version": "5.5.0",
            "shapes": list(shapes or [self.shape()]),
            "imagePath": Path(name).with_suffix(".jpg").name,
            "imageData": None,
            "imageWidth": 64,
            "imageHeight": 48,
        }
        return self.json(name, content | keys)

    def cvat(self, images, name="annotations.xml", meta="", classes=("crack",)):
        """`images` holds the XML of the shapes by the image's name, or by all its attributes."""
        declared = "".join(f"<label><name>{each}</name></label>" for each in classes)
        lines = [
            '<?xml version="1.0" encoding="utf-8"?>',
            f"<annotations><meta><task>{meta}<labels>{declared}</labels></task></meta>",
        ]
        for image, shapes in images.items():
            attributes = image if "=" in image else f'name="{image}"'
            lines += [f'<image {attributes} width="64" height="48">', shapes, "</image>"]
        return self.build.text(name, "\n".join([*lines, "</annotations>"]))

    def cvat_shape(self, kind="polygon", points=CRACK, label="crack", z_order=0):
        written = ";".join(f"{x},{y}" for x, y in points)
        return f'<{kind} label="{label}" points="{written}" z_order="{z_order}"/>'

    @staticmethod
    def cvat_mask(mask):
        (top, left), (bottom, right) = (f(np.argwhere(mask), 0).tolist() for f in (np.min, np.max))
        patch = mask[top : bottom + 1, left : right + 1]
        counts = ", ".join(map(str, Labels.runs(patch.T)["counts"]))
        box = f'left="{left}" top="{top}" width="{patch.shape[1]}" height="{patch.shape[0]}"'
        return f'<mask label="crack" rle="{counts}" {box}/>'

    @staticmethod
    def result(kind="polygonlabels", label="crack", **value):
        """One of Label Studio's. Without a value, the outline of `Builder.crack`."""
        value = value or {"points": (np.array(Labels.CRACK) / (0.64, 0.48)).tolist()}
        return {
            "type": kind,
            "from_name": kind,
            "to_name": "image",
            "original_width": 64,
            "original_height": 48,
            "value": value | ({kind: [label]} if label else {}),
        }

    @staticmethod
    def task(image, *annotations):
        """Each annotation is a list of results, or has them under `result`."""
        listed = [a if isinstance(a, dict) else {"result": a} for a in annotations]
        return {"id": 1, "data": {"image": image}, "annotations": listed, "predictions": []}

    @staticmethod
    def json_min(tasks):
        rows = []
        for task in tasks:
            for annotation in task["annotations"] or [{}]:
                row = task["data"] | {"annotator": 1, "annotation_id": 7 if annotation else None}
                row["updated_at"] = annotation.get("updated_at")
                for result in annotation.get("result", ()):
                    sizes = {key: result[key] for key in result if key.startswith("original")}
                    row.setdefault(result["from_name"], []).append(result["value"] | sizes)
                rows += [] if annotation.get("was_cancelled") else [row]
        return rows

    @staticmethod
    def brush(alpha):
        bits = f"{4 * alpha.size:032b}{7:05b}" + "".join(f"{n - 1:04b}" for n in (3, 4, 8, 16))
        for value, run in groupby(alpha.ravel().tolist()):
            bits += f"111{4 * len(list(run)) - 1:016b}{value:08b}"
        return [int(bits[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(bits), 8)]

    @staticmethod
    def encoded(pixels, **options):
        Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG", **options)
        return base64.b64encode(stream.getvalue()).decode()

    @staticmethod
    def runs(mask, compressed=False):
        counts = [0] * int(mask[0, 0]) + [len(list(run)) for _, run in groupby(mask.T.flat)]
        text = ""
        for at, count in enumerate(counts):
            number = count - counts[at - 2] if at > 2 else count
            while not -16 <= number < 16:
                number, low = divmod(number, 32)
                text += chr(80 + low)
            text += chr(48 + number % 32)
        return {"size": list(mask.shape), "counts": text if compressed else counts}


@pytest.fixture
def labels(build):
    return Labels(build)
