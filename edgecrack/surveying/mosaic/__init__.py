"""A survey's mosaic."""
