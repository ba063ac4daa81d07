"""Checks that need a real NVIDIA GPU, and one measurement that does not.

`wheels` gathers what an offline computer lacks. There, `check` runs `ring`, `engines` and the tests
marked `gpu`. `host_cpu` measures the CPU's share of the TensorRT path, on a simulated GPU.
"""
