"""What every command does with its arguments and files.

`arguments`, `text_files` and `settings_files` read and check the input. `folders` finds and locks
folders. `results` and `model_folders` write them so that nothing is lost. `telemetry` reads the
positions that a camera recorded.
"""
