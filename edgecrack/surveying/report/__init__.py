"""From measured cracks to the files that a survey writes, which docs/formats.md describes.

section_writer.py writes each section as soon as it is finished, with its totals (totals.py), its
coordinates (route.py), its features (geojson.py) and its pictures (pictures.py). page.py renders
report.html at the end, from the parts in viewer/ that a map's report shares. results.py has the
fields of the table and the summary, and the names of all the files. units.py converts to US units.
"""
