"""Measures surveys on simulated drives.

drives.py films the drives, and the tests use it too. accuracy.py and speed.py print the figures.
"""
