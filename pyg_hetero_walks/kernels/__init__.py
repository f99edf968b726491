"""Numba kernels: arrays in, arrays out, no bounds checks."""
