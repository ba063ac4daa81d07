"""A survey's cracks."""
