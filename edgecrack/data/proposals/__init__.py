"""The parts of `data propose` that run no model. `edgecrack/inference/propose.py` calls them.

1. `appearance.py` measures a frame: its sharpness, its look, and how unsure the model is.
2. `selection.py` chooses the frames to label, from a pool of bounded size.
3. `outlines.py` turns a mask into polygons that a person can edit.
4. `folder.py` writes them for LabelMe and CVAT, and knows which earlier files may be replaced.

`provenance.py` and `corrections.py`, one folder up, read the corrected frames back.
"""
