"""A survey's geometry."""
