"""Checks that need a real NVIDIA GPU. `check` runs them all, and `ring` only the CUDA layer's."""
