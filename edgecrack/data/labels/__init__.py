"""Reading labels into crack masks, with the code that several dataset formats share.

- `context.py` holds a reader's inputs, and checks a label's size and rotation against its image.
- `masks.py` reads mask images, and decides which pixel values mean crack.
- `annotations.py` rasterises shapes, and decides which classes mean crack.
- `rle.py` decodes the run-length encoded masks among those shapes.
"""
