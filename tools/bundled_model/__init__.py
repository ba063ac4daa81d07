"""Rebuild and measure the bundled model. See docs/bundled-model.md.

`rebuild` is the command that runs these steps:

1. `datasets` reads the public photographs, and `labels` makes training labels for them.
2. `scenes` renders training images, some of which start from those photographs.
3. `training` trains two rounds, and averages their weights.
4. `scores` chooses the threshold, and scores the exported model on the test sets.

`rendered_scores` and `fine_tuning` are separate commands that measure the finished model.
"""
