"""From measured cracks to the files that a survey writes, which docs/formats.md describes.

section_writer.py totals each section and writes it as soon as it is finished, with its coordinates
(route.py), its features (geojson.py) and its pictures (pictures.py). page.py renders report.html at
the end. results.py has the fields of the table and the summary, and the names of all the files.
"""
