"""Result folders, model folders and settings files."""
