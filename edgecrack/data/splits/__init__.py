"""The train, val and test splits of a dataset.

`assignment.py` puts each image in a split and refuses identical images in two splits.
`near_duplicates.py` then warns of altered copies that cross from one split to another.
"""
