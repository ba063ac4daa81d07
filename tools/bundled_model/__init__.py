"""Rebuild and measure the bundled model. See docs/bundled-model.md.

`rebuild` is the command that runs these steps:

1. `datasets` reads the public photographs, `labels` cleans their labels, and `library` stores both.
2. `scenes` renders training images, most of which start from those photographs.
3. `training` trains the `teacher` on them. The teacher then labels the library again.
4. `training` trains the student, RIFT-E, on scenes with the teacher's labels.
5. `scores` chooses the threshold, and scores the exported model on the test sets.

`rendered_scores` and `fine_tuning` are separate commands that measure the finished model.
"""
