"""Measure `edgecrack map`. See docs/figures.md.

`drives` simulates drives on a network, and `surveys` stores them as surveys. `accuracy` scores map
matching on them, and `scale` times a large network.
"""
