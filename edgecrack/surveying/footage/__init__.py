"""From files to the frames of a drive, on one clock."""
