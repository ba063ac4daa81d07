"""Visual odometry: how far along the road each frame was taken.

registration.py measures the shift between two frames. odometer.py adds the shifts up to a chainage,
and corrects it with the GPS track.
"""
