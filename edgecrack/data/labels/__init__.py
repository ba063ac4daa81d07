"""Reading labels into crack masks, with the code that several dataset formats share.

- `masks.py` reads mask images, and decides which pixel values mean crack.
- `annotations.py` rasterises shapes, and decides which classes mean crack.
- `rle.py` decodes the run-length encoded masks among those shapes.
- `alignment.py` checks each label's size against its image, and handles EXIF rotation.
"""
