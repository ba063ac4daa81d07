"""A dataset's labels."""
