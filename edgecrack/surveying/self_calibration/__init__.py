"""Finds the rig from the footage, and checks the one that the user gave.

rig.py is the entry point. It samples pairs of frames from all over the drive, and then:

1. tracking.py   finds points in both frames of a pair, in the scenery or on the road.
2. travel.py     fits the direction of travel to them.
3. pose.py       turns the directions of many pairs into pitch, yaw, roll and facing.
4. occlusion.py  finds the rows that the vehicle or burnt-in text hides.
5. scale.py      compares distances with the track's, for the field of view or the height.

During the survey, following.py repeats steps 1 and 2 to follow the pitch.
"""
