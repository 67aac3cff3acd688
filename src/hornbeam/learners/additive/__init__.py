"""Additive models: an intercept, plus a table for each column and for a few pairs of columns.

- *Variable*: a column, or a part of one such as a date's weekday.
- *Term*: the table of one variable or of a pair. Along each *axis* it has a *cell* for each range
  of values or each category, and a last one for missing values.

Start at `train`. `stages` boosts on several folds, with one variable on a path and then two.
`pairs` finds the pairs in trees, and `tables` turns the folds' trees into `terms`. Each term is
one tree of the model, which is thus predicted, explained and exported like any other.
"""
