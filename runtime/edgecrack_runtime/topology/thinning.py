"""Guo and Hall's parallel thinning, visiting only the pixels on the shrinking outline.

scikit-image's thinning scans the whole frame on every pass, and importing it takes 40 MB.
"""

import numpy as np

from edgecrack_runtime.arrays import Mask
from edgecrack_runtime.topology.canvas import Canvas, Indices, crack_pixels, crop

_BIT_VALUES = np.array([1 << bit for bit in range(8)], np.uint8)


def _removable(code: int, second_pass: bool) -> bool:
    """The bits of `code` are a pixel's neighbours, anticlockwise from the east."""
    ring = [bool(code >> ((bit + 4 * second_pass) % 8) & 1) for bit in range(9)]
    sides = range(0, 8, 2)
    pieces = sum(not ring[i] and (ring[i + 1] or ring[i + 2]) for i in sides)
    neighbours = min(
        sum(ring[i] or ring[i + 1] for i in sides), sum(ring[i + 1] or ring[i + 2] for i in sides)
    )
    sheltered = ring[0] and (ring[1] or ring[2] or not ring[7])
    return pieces == 1 and 2 <= neighbours <= 3 and not sheltered


_REMOVABLE = np.array([[_removable(code, turn) for code in range(256)] for turn in (False, True)])
_REMOVABLE_NEXT_ONLY = _REMOVABLE[::-1] & ~_REMOVABLE


def thin(canvas: Canvas) -> Indices:
    """The flat indices of the centreline, in ascending order."""
    row = canvas.shape[1]
    around = np.array([1, 1 - row, -row, -1 - row, -1, row - 1, row, row + 1])[:, None]
    present = canvas.flatten()
    pixels = crack_pixels(canvas)
    outline = pixels[~present.take(pixels + around[::2]).all(axis=0)]
    claims = np.empty(canvas.size, np.int32)
    turn = 0
    while len(outline):
        codes = np.einsum("b,bp->p", _BIT_VALUES, present.take(outline + around))
        removed = outline.compress(_REMOVABLE[turn].take(codes))
        waiting = outline.compress(_REMOVABLE_NEXT_ONLY[turn].take(codes))
        present[removed] = 0
        # Any other pixel stays as it is until one of its neighbours goes.
        exposed = np.concatenate([waiting, (removed + around).ravel()])
        exposed = exposed.compress(present.take(exposed).view(np.bool_))
        # Of a pixel's duplicates, one claim is left standing. This is cheaper than sorting.
        tickets = np.arange(len(exposed), dtype=np.int32)
        claims[exposed] = tickets
        outline = exposed.compress(claims.take(exposed) == tickets)
        turn ^= 1
    return pixels.compress(present.take(pixels))


def centreline(mask: Mask) -> Mask:
    """The mask thinned to one pixel. It keeps every component, hole and spur."""
    canvas, rows, columns = crop(mask)
    y, x = np.divmod(thin(canvas), canvas.shape[1])
    thinned = np.zeros(mask.shape, np.bool_)
    thinned[rows[y - 1], columns[x - 1]] = True
    return thinned
