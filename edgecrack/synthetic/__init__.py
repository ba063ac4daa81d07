"""Rendered roads with ground-truth crack masks. Needs no torch, and a seed always gives one image.

render.py has the two entry points. It places cracks (cracks.py) in a scene (scene.py, texture.py)
and views that through camera.py. For simulated surveys, lane.py renders a long road from above, and
filming.py drives a camera over it.
"""

from edgecrack.synthetic.render import render_drive, render_road

__all__ = ["render_drive", "render_road"]
