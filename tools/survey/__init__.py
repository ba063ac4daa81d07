"""Measures surveys on simulated drives. The tests use the same drives.

drives.py films a straight, empty lane, on which accuracy.py prints its figures.

street.py renders a street with bends, kerbs, scenery and vehicles, and scenarios.py drives a camera
and a GPS logger through it. random_drives.py and wrong_clock.py compare surveys of such drives with
the truth, and speed.py times one.
"""
