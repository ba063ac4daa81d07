"""The files that a map writes, which docs/formats.md describes.

tables.py writes the CSV files, geopackage.py and kml.py those for a GIS, top_views.py the pictures
of each section, and page.py the report.
"""
