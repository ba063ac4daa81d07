"""Rendered roads with true crack masks. Needs no torch; a seed always gives the same picture."""

from edgecrack.synthetic.drive import render_drive
from edgecrack.synthetic.still import render_road

__all__ = ["render_drive", "render_road"]
