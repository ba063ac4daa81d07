"""`edgecrack survey`: from video of a road to metres of cracking in each section.

survey.py is the entry point, and options.py checks its options. plan.py settles the rig and the
clock from samples of the footage. pipeline.py then streams the frames through these folders:

1. footage/           The files of a card as drives, and a drive's frames.
2. geometry/          The rig and the camera model, which turn a frame into a bird's-eye view.
3. self_calibration/  The rig as the footage shows it, and the pitch in each frame.
4. odometry/          The distance at which each frame was taken.
5. gps/               An optional track, which corrects that distance and places the results.
6. mosaic/            Strips of the road that was seen, segmented and stitched together.
7. cracks/            Polylines traced from the stitched masks, classified and measured by zone.
8. report/            The totals of each section, and the files that a survey writes.

checks.py judges the result. check_rig.py and demo.py are `survey --check-rig` and `demo --survey`.
"""
