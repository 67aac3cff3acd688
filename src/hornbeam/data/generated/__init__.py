"""Propose generated columns. See docs/algorithms.md.

`formulas` and `crosses` list candidates, and `screening` picks those that explain a quick booster's
residuals. `learners.boosting.generation` keeps them only if they help on validation rows.
"""
