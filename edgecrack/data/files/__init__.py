"""Finding a dataset's files, and which label belongs to which image. No pixels are read here.

- `paths.py` lists folders, and interprets the names and paths that labelling tools write.
- `pairs.py` pairs images with label files of the same stem, for formats with a file per image.
- `image_index.py` finds the images that a label file names, for formats with one file for many.
- `image_lists.py` follows text files that list the images of a split.
- `metadata.py` reads `data.yaml`, class names and the licence.
"""
