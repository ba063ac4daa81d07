"""From measured cracks to the files that a survey writes, which docs/formats.md describes.

section_writer.py writes each section as soon as it is finished, with its totals (sections.py), its
coordinates (route.py) and its pictures (pictures.py). page.py renders report.html at the end.
results.py has the summary's fields and the names of all the files.
"""
