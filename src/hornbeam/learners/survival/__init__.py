"""Survival analysis: how long until an event, when some rows are *censored* before theirs.

- *Grid*: the ascending times of events, or some of them if there are many.
- *Step*: a row's place on a grid, as one number. An event at the grid's k-th time has 2k − 1, and
  a row that was censored at that time or before the next has 2k.
- *Risk*: a number that is higher for a row whose event comes sooner.

`kaplan_meier` has grids, steps and the curve of some rows, and `concordance` scores risks. `forest`
is the random survival forest. A booster's losses are in `objectives`, and its curves in `baseline`.
"""
