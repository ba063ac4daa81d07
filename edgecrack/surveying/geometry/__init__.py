"""From pixels to metres on the road.

camera.py reads how the camera is mounted, and turns that into a homography between the road and the
image. birds_eye.py finds the rectangle of road that is usable, and warps frames onto it.
"""
