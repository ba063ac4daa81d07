"""Labelled datasets: opening them for `train` and `eval`, and the `data check` command.

`dataset.py` runs these steps, and every step adds its problems and warnings to one `Findings`:

1. `formats/` detects the dataset format and pairs images with label files, using `files/`.
   For frames from `data propose`, `corrections.py` adds the labels that another tool has saved,
   and `provenance.py` tells a person's label from the model's.
2. `samples.py` reads every image once.
3. `labels/` reads every label, and decides which of its values or classes mean crack.
4. `splits/` assigns the images to train, val and test, and looks for leaks between them.

`check.py` then measures the labels and draws a contact sheet. `proposals/` chooses and writes the
frames of `data propose`. Imports go one way: proposals, corrections, formats, labels, provenance,
samples, splits, files, shapes, crack_values, findings.
"""
