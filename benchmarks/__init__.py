"""Benchmarks of Hornbeam against other libraries, which the code calls *peers*.

docs/benchmarks.md has the method and the results.
"""
