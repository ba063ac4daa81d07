"""The commands that get a model onto a device.

`export` writes and checks ONNX files, on the frames that `frames` reads. `bench` profiles a model
in every engine, and without torch takes its size from `counting`. `doctor` reports which engines
work on this computer.
"""
