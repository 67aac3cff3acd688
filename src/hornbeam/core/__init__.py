"""The types and scalar functions that every algorithm and device shares.

Read `model` and `schema` first, then `keys`, `features` and `dataset`, which are a table's values
on their way to a tree. `workers`, `sums` and `random` keep a model the same on any machines.
"""
