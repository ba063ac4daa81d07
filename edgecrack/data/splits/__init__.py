"""A dataset's splits."""
