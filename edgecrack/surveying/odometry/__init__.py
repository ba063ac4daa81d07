"""Visual odometry: how far along the road each frame was taken.

registration.py measures the shift between two bird's-eye views, and motion.py chooses which part of
the ground to believe. odometer.py adds the shifts up to a chainage, and corrects it with the GPS
track. speeds.py only samples them.
"""
