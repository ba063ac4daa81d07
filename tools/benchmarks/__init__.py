"""The benchmarks behind docs/figures.md and docs/bundled-model.md.

The commands are `speed`, `frontier` (accuracy against speed), `large_pictures`, `yuv_parity`,
`fine_tuning` and `soak` (a long run). `clip` writes their test video, and `workloads` holds the
programs that are timed. One of those is `peer`, a script that runs Ultralytics in a separate Python
environment.
"""
