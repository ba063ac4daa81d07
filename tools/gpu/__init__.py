"""Tools: gpu."""
