"""Labels of crack where the public ones and a teacher agree.

A teacher's `opinion` is each pixel's probability of crack. These labels are model-labelled.
"""

import cv2
import numpy as np

from edgecrack_runtime.arrays import Mask, RgbImage
from tools.bundled_model.scenes.canvas import Is
from tools.bundled_model.scenes.chance import Array
from tools.bundled_model.scenes.labels import grown, longer_than, trusted_on_a_wall

SURE, LIKELY, POSSIBLE = 0.85, 0.5, 0.2


def agreed_on_a_road(opinion: Array, dashes: Mask, lane: Mask, potholes: Mask) -> Array:
    """The teacher joins the dashes, and finds the cracks outside the lane that have none.

    What it draws in a lane that people called sound is a look-alike. In a cracked lane, what they
    passed over is mostly fainter cracks. Dashes that it cannot see teach nothing, except right
    beside a crack that it can, where they are too wide.
    """
    possible, cracked = opinion > POSSIBLE, grown(dashes, 30)
    crack = longer_than(_touching(opinion > LIKELY, grown(dashes, 3)) & cracked, 16)
    label = np.where(lane & ~cracked, Is.PAVEMENT, Is.SOMETHING_ELSE).astype(np.uint8)
    passed_over = possible & lane & ~dashes.any()
    label[grown(possible & ~passed_over, 1) | dashes] = Is.UNKNOWN
    label[grown(crack, 4) & ~possible] = Is.SOMETHING_ELSE
    label[passed_over | (potholes & ~grown(dashes, 4))] = Is.LOOK_ALIKE
    label[crack] = Is.CRACK
    return label


def agreed_on_a_wall(opinion: Array, image: RgbImage, polygons: Mask) -> Array:
    """The teacher narrows the polygons, and finds the lesser cracks that have none."""
    possible, near = opinion > POSSIBLE, grown(polygons, 4)
    crack = longer_than(_touching(opinion > LIKELY, near) & (near | (opinion > SURE)), 16)
    first = trusted_on_a_wall(image, polygons)
    label = np.where(first == Is.SOMETHING_ELSE, first, Is.PAVEMENT).astype(np.uint8)
    label[grown(possible, 1) | (polygons & ~grown(crack, 4)) | (first == Is.CRACK)] = Is.UNKNOWN
    label[possible & ~_touching(possible, near | longer_than(possible, 40))] = Is.LOOK_ALIKE
    label[crack] = Is.CRACK
    return label


def _touching(mask: Mask, other: Mask) -> Mask:
    """The whole of every piece that does."""
    pieces = np.asarray(cv2.connectedComponents(mask.view(np.uint8))[1], np.intp)
    return np.asarray(mask & (np.bincount(pieces[other], minlength=pieces.max() + 1) > 0)[pieces])
