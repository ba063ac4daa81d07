"""Rebuild and measure the bundled model. docs/bundled-model.md gives the method.

`rebuild` runs these in order: `datasets`, `labels` and `library` prepare the photographs, `scenes`
renders from them, `training` trains the `teacher` and then the student, and `scores` scores it.
`rendered_scores` is a separate command that measures the finished model.
"""
