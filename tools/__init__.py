"""Scripts that measure the figures in the docs and rebuild the bundled model."""
