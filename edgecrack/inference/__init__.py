"""The run and demo commands, and Segmenter."""
