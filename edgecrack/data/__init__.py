"""Labelled datasets: opening them for `train` and `eval`, and the `data check` command.

`dataset.py` runs these steps, and every step adds its problems and warnings to one `Findings`:

1. `formats/` detects the dataset format and pairs images with label files, using `files/`.
2. `samples.py` reads every image once.
3. `labels/` reads every label, and decides which of its values or classes mean crack.
4. `splits/` assigns the images to train, val and test, and looks for leaks between them.

`check.py` then measures the labels and draws a contact sheet. Imports go one way: formats, labels,
samples, splits, files, shapes, crack_values, findings.
"""
