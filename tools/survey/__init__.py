"""Tools: survey."""
