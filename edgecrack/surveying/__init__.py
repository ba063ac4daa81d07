"""`edgecrack survey`: from video of a road to metres of cracking in each section.

survey.py is the entry point. plan.py works out the geometry before the first frame is read, and
pipeline.py then streams the frames through these folders:

1. geometry/  The rig and the camera model, which turn a frame into a bird's-eye view.
2. odometry/  The drive's frames, and the distance at which each was taken.
3. gps/       An optional track, which corrects that distance and georeferences the results.
4. mosaic/    Strips of road for the network to segment, stitched together with their masks.
5. cracks/    Polylines traced from the stitched masks, then classified and measured.
6. report/    The totals of each section, and the files that a survey writes.

check_rig.py and demo.py are `survey --check-rig` and `demo --survey`.
"""
