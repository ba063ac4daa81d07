"""Drives over a road whose cracks are known, for the demo and for measuring the survey."""
