"""Tests that need a process of their own: numba-cuda chooses its simulator once, as it loads.

tests/trees/test_cuda.py runs them. Their names keep a plain `pytest` from collecting them.
"""
