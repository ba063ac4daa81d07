"""The export, bench and doctor commands."""
