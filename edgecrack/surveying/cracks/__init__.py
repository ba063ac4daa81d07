"""From the mosaic's mask to measured cracks.

measuring.py takes the mosaic a stretch at a time. polylines.py traces the mask's centrelines, and
classification.py sorts them into longitudinal, transverse and pattern cracking.
zones.py says in which zone of the lane they lie.
"""
