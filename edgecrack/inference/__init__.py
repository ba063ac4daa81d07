"""Finding cracks in footage: `run`, archives of many videos, `demo` and `Segmenter`.

`run` checks its `options`, opens a source, streams it through the runtime's pipeline, and writes
`results`, with the frames' `positions`. `archive` lists many videos in `archive_index`, and has
`workers` call `run` on each. `propose` runs the model for `data propose`.
"""
