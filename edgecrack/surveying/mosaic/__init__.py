"""From overlapping frames to one mosaic that shows each piece of road once.

strips.py selects frames by distance and cuts bird's-eye strips from them. The network segments each
strip, and stitching.py joins the strips and their masks.
"""
