"""From files to the frames of a drive, on one clock.

- `drive` says what a drive offers, whatever it was made of.
- `card` finds the videos and splits them into drives. `clips` reads what each file says of
  itself, and `channels` tells cameras and copies apart.
- `videos` joins the clips of a drive, and `seeking` reads a few frames here and there.
- `photographs` makes drives of still pictures.
- `lens` reads the field of view from the metadata of either.
"""
