"""The Auto estimators' learner: a blend of boosters, chosen by cross-validation.

- *Member*: one booster of the blend. `learners.boosting` defines presets, folds and trials.
- *Refit*: a member that is fitted to all rows.

Start at `train`. `blending` weighs the trials, and `work` limits how long they run.
"""
