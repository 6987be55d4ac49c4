"""Compiled code. Kernels trust their input and know nothing of names or xarray."""
