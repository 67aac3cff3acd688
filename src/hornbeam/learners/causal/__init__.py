"""The causal forest, which estimates how a treatment's effect varies with the columns.

- *Arm*: the treated rows, or the control rows. *Propensity*: a row's probability of being treated.
- *Centring*: taking from the outcome and the treatment what the columns predict of them.
- *Unit*: a row with its copies, or a group. Units are sampled whole, and are independent.
- *Half*: the units that a pair of trees draws. An *honest* tree chooses its splits on some of them,
  and sets its leaves' values from the others.

Start at `train`. `halves` samples, `centring` comes before the trees, and `estimates` has the
averages and the variances that come after.
"""
