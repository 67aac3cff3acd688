"""Slow, plain versions of the algorithms. They import nothing from the package."""
