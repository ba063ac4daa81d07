"""The files that a survey writes. docs/formats.md describes them."""
