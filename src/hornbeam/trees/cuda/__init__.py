"""Loops around the rules for NVIDIA GPUs. Every kernel takes a grid of any size."""
