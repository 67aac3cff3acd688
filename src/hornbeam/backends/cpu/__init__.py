"""Threaded, vectorised kernels."""
