"""The histogram grower, which boosters use, and its kernels."""
