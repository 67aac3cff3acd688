"""Training algorithms. Each takes a configuration and a dataset, and returns a `Model`.

They know nothing of scikit-learn: `estimators` checks the parameters and calls them.

- *Task*: a kind of target, such as classification. *Outcomes*: the targets, weights and offsets.
- *Column*: one of the user's. *Feature*: what a tree splits on, such as the month of a date column.
- *Observation*: a row together with its exact copies.
- *Member*: one model of an ensemble. *Worker*: one process of a distributed fit.

The learners are `cart` (one tree), `forest`, `adaboost`, `boosting` and `auto`. Their input is in
`dataset`, `outcomes`, `tasks` and `columns`. `objectives` has the boosters' losses, and
`validation` holds rows out. `averaging`, `checkpoint_keys` and `progress` serve several learners.
"""
