"""Finds a drive's GPS, cleans it, and puts it on the video's clock.

A reader (gpx.py, kml.py, nmea.py or csv_table.py) returns the raw `Fixes` of fixes.py, and
cleaning.py rejects the outliers. logs.py makes a `GpsLog` of a file, and camera_logs.py of what the
camera recorded itself. track.py smooths and interpolates it, and clock.py finds where in it the
drive starts. To add a format, write a module like gpx.py and add a line to `FORMATS` in logs.py.
"""
