"""Development tools, which are not installed with edgecrack.

Run each from the root of the repository, as `python -m tools.FOLDER.NAME`.

- `benchmarks`: speed, memory and large pictures.
- `papers`: the experiments of the two papers.
- `bundled_model`: rebuilding and scoring the bundled model.
- `survey`: the accuracy and speed of surveys, on simulated drives.
- `gpu`: checks to run on a computer with an NVIDIA GPU.
"""
