"""Tools: bundled_model."""
