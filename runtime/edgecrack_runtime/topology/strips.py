"""Thinning and the distance transform, on only those parts of a canvas that hold cracks.

The canvas is cut into vertical strips. A *word* is one row of a strip, 16 pixels as 16 bits. With a
halo of 8 pixels on each side it makes a *window* of 32 bits. The windows that touch a crack, one
below the other, form a narrow image with the same neighbourhoods as the canvas, as far as the halo.
"""

import math
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Floats, Indices, Mask
from edgecrack_runtime.topology.canvas import Canvas, Points, as_mask, crop

_Words: TypeAlias = NDArray[Any]
"""Words or windows, as uint32."""
_Bits = TypeVar("_Bits", int, _Words)

_WORD_PX = 16
_HALO_PX = 8
_WINDOW_PX = _WORD_PX + 2 * _HALO_PX
_WORD_BITS = np.uint32(0xFFFF << _HALO_PX)
# Up to this many windows are faster as one Python integer, whose operations have little overhead.
_WINDOWS_AS_INTEGER = 2500
# Kernels on the grid of words, whose axes are (strip, row).
_ADJACENT_ROWS = np.ones((1, 3), np.uint8)
_ROWS_IN_HALO = np.ones((1, 2 * _HALO_PX + 1), np.uint8)
_WORDS_IN_HALO = _ROWS_IN_HALO.repeat(3, axis=0)


def centreline(mask: Mask) -> Mask:
    """The mask thinned to one pixel. It keeps every component, hole and spur."""
    canvas, rows, columns = crop(as_mask(mask))
    y, x = np.divmod(np.flatnonzero(Strips(canvas).thin()), canvas.shape[1])
    thinned = np.zeros(mask.shape, np.bool_)
    thinned[rows[y - 1], columns[x - 1]] = True
    return thinned


class Strips:
    """A canvas as words, which are stored strip by strip, from top to bottom."""

    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        height, width = canvas.shape
        bits = np.packbits(canvas, axis=1, bitorder="little")
        packed = np.zeros((height, math.ceil(width / _WORD_PX) + 2), "<u2")
        packed.view(np.uint8)[:, 2 : 2 + bits.shape[1]] = bits  # The outer strips stay empty.
        self._words = words = packed.T.astype(np.uint32, order="C")
        windows = _join(words[:-2], words[1:-1], words[2:])
        # An empty row above and below a crack is enough to keep it apart from the next.
        self._is_occupied = _dilate(windows.astype(np.bool_), _ADJACENT_ROWS)
        self._occupied = self._is_occupied.ravel().nonzero()[0]
        self._windows = windows.take(self._occupied)

    def distances_px(self, x: Indices, y: Indices, tops: Indices) -> tuple[Floats, Points, Floats]:
        """The distance transform at these crack pixels, and the place and value of its peaks.

        Each mask of the stack has one peak, the first of its highest.
        """
        spans = list(pairwise([*tops.tolist(), len(self._canvas)]))
        if self._windows.size * _WINDOW_PX < self._canvas.size / 2:
            found_px, peaks, peaks_px = self._distances_in_windows(x, y, spans)
        else:
            found_px, peaks = np.empty(len(x), np.float32), np.empty(len(spans), np.complex64)
            peaks_px = np.full(len(spans), np.inf, np.float32)
        # These masks' cracks are dense, or their edges lie beyond the halo.
        for index in (peaks_px > _HALO_PX).nonzero()[0]:
            top, bottom = spans[index]
            distance_px = _distance_transform(self._canvas[top:bottom])
            own = ((top <= y) & (y < bottom)).nonzero()[0]
            found_px[own] = distance_px[y[own] - top, x[own]]
            row, column = divmod(int(distance_px.argmax()), distance_px.shape[1])
            peaks[index], peaks_px[index] = complex(column, top + row), distance_px[row, column]
        return found_px, peaks, peaks_px

    def _distances_in_windows(
        self, x: Indices, y: Indices, spans: list[tuple[int, int]]
    ) -> tuple[Floats, Points, Floats]:
        """A distance of more than the halo may be too large."""
        image = _unpack(self._windows.astype("<u4", copy=False)[:, None], _WINDOW_PX)
        distance_px = _distance_transform(image)
        in_words_px = distance_px[:, _HALO_PX:-_HALO_PX]
        # For each word of the grid: its window, and its largest distance.
        window = np.zeros(self._is_occupied.shape, np.intp)
        window.ravel()[self._occupied] = np.arange(len(image))
        largest_px = np.zeros(window.shape, np.float32)
        largest_px.ravel()[self._occupied] = cv2.transpose(in_words_px).max(axis=0)
        peaks, peaks_px = np.empty(len(spans), np.complex64), np.empty(len(spans), np.float32)
        for index, (top, bottom) in enumerate(spans):
            row, strip = divmod(int(largest_px.T[top:bottom].argmax()), len(window))
            column = strip * _WORD_PX + in_words_px[window[strip, top + row]].argmax()
            peaks[index], peaks_px[index] = complex(column, top + row), largest_px[strip, top + row]
        strips = x // _WORD_PX
        starts = window.take(strips * len(self._canvas) + y) * _WINDOW_PX + _HALO_PX
        return distance_px.take(starts + x - strips * _WORD_PX), peaks, peaks_px

    def thin(self) -> Mask:
        """Guo–Hall thinning, in rounds of as many passes as the halo is wide.

        A pass reaches one pixel further, so a word can change only if another within its halo did
        at the end of the last round. scikit-image's `thin` scans the whole frame on every pass.
        """
        height, width = self._canvas.shape
        words = self._words.copy()
        visited, windows, is_active = self._occupied, self._windows, self._is_occupied
        while True:
            thinned, removed_last = _thin_windows(windows)
            is_exact = is_active.take(visited)  # The other rows are the halo above and below.
            words[1:].ravel()[visited[is_exact]] = thinned[is_exact] >> _HALO_PX
            unsettled = visited[np.logical_and(is_exact, removed_last)]
            if not len(unsettled):
                return _unpack(words[1:].T.astype("<u2", order="C"), width).view(np.bool_)
            is_unsettled = np.zeros(is_active.shape, np.bool_)
            is_unsettled.ravel()[unsettled] = True
            is_active = _dilate(is_unsettled, _WORDS_IN_HALO)
            visited = (_dilate(is_active, _ROWS_IN_HALO) & self._is_occupied).ravel().nonzero()[0]
            windows = _join(*words.take(visited + np.array([[0], [height], [2 * height]])))
            # Some of these have become empty, and one such row keeps cracks apart.
            is_needed = _dilate(windows.astype(np.bool_)[None], _ADJACENT_ROWS)[0]
            visited, windows = visited[is_needed], windows[is_needed]


def _join(left: _Words, words: _Words, right: _Words) -> _Words:
    """Windows, from words and their neighbours."""
    return left >> _WORD_PX - _HALO_PX | words << _HALO_PX | right << _WORD_PX + _HALO_PX


def _unpack(bits: NDArray[np.generic], width: int) -> Canvas:
    return np.unpackbits(bits.view(np.uint8), axis=1, count=width, bitorder="little")


def _dilate(chosen: Mask, kernel: NDArray[np.uint8]) -> Mask:
    return cv2.dilate(chosen.view(np.uint8), kernel).view(np.bool_)


def _distance_transform(image: Canvas) -> Floats:
    return np.asarray(cv2.distanceTransform(image, cv2.DIST_L2, cv2.DIST_MASK_5), np.float32)


def _thin_windows(windows: _Words) -> _Words:
    """One round. Returns two rows, without halos: what is left, and what was removed last."""
    if len(windows) > _WINDOWS_AS_INTEGER:
        rows = np.array(_thin_round(windows))
    else:
        pixels = int.from_bytes(windows.astype("<u4", copy=False).tobytes(), "little")
        both = b"".join(bits.to_bytes(windows.nbytes, "little") for bits in _thin_round(pixels))
        rows = np.frombuffer(both, "<u4").reshape(2, -1)
    return np.asarray(rows & _WORD_BITS)


def _thin_round(pixels: _Bits) -> tuple[_Bits, _Bits]:
    for _ in range(_HALO_PX // 2):
        before, pixels = pixels, _thin_once(_thin_once(pixels, turned=False), turned=True)
        if not np.count_nonzero(removed := before ^ pixels):
            break
    return pixels, removed


def _thin_once(pixels: _Bits, *, turned: bool) -> _Bits:
    """Guo and Hall's rule, which every second pass turns by 180°.

    `(x | y) ^ y` stands for `x & ~y`, because negative integers are slow.
    """
    e, w = pixels >> 1, pixels << 1
    (nw, sw), (n, s), (ne, se) = map(_above_and_below, (w, pixels, e))
    if turned:
        e, ne, n, nw, w, sw, s, se = w, sw, s, se, e, ne, n, nw
    n_or_ne, e_or_se = n | ne, e | se
    # Going round anticlockwise, a separate group of neighbours begins after an empty side.
    a, b, c, d = (n_or_ne | e) ^ e, (nw | w | n) ^ n, (sw | s | w) ^ w, (e_or_se | s) ^ s
    is_bridge = (a | b) & (c | d) | a & b | c & d
    is_sheltered = e & n_or_ne | e_or_se ^ se | n & w & s & ne & se
    is_no_tip = (n | s) & (e | w) | (ne | sw) & (nw | se)
    thinned: _Bits = pixels ^ (pixels & is_no_tip) | pixels & (is_bridge | is_sheltered)
    return thinned


def _above_and_below(bits: _Bits) -> tuple[_Bits, _Bits]:
    if isinstance(bits, int):
        return bits << _WINDOW_PX, bits >> _WINDOW_PX
    padded = np.zeros(len(bits) + 2, np.uint32)
    padded[1:-1] = bits
    return padded[:-2], padded[2:]
