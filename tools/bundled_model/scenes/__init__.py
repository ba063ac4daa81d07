"""The scenes that the bundled model trains on: cracks and hard negatives, on real or rendered road.

A sealed crack is labelled as a crack, and a straight joint is not. A scene is made in this order:

1. `compose` picks a kind of scene. It starts from `surfaces` or `photographs`, and adds
   `distractors`, `cracks`, `shadows` and `surroundings`, with the drawing tools in `canvas`.
2. `camera` adds blur, noise and compression, and the stretch of a bird's-eye view.
3. `sampling` collects the results into training batches and a test set.
"""
