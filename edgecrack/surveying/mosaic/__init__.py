"""From overlapping frames to one mosaic that shows each piece of road once.

strips.py selects frames by distance and cuts bird's-eye strips from them. visibility.py says which
of their cells were not seen and why, with parallax.py for whatever is not the road plane, and
blur.py. The network segments each strip, and stitching.py joins the strips and their masks.
"""
