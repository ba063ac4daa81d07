"""What the bundled model trains on: rendered cracks and look-alikes, on real or rendered road.

The rule: a sealed crack is a crack, and a straight joint is not.
"""
