"""`edgecrack eval`: scores predictions against labels. docs/evaluation.md defines each metric.

1. `splits` selects the images.
2. `predictions` runs a model on them, or reads saved predictions.
3. `protocols` sets the size and the threshold at which a prediction is scored.
4. `scoring` applies `metrics` to each image, and accumulates the scores.
5. `evaluate` drives these steps and writes the results, with pictures from `plots`.
"""
