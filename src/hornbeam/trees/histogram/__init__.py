"""The histogram grower, which boosting uses.

Terms:

- A *code* is the number of a value's bin, with 0 for a missing value. A *cut* is a split in terms
  of codes: those up to the cut go left.
- A *channel* is one int64 for each row or bin: fixed-point gradients, Hessians, both, or counts.
- A *tile* is the histograms of eight features side by side, one in each *lane* of a vector.
  A *unit* is the tiles that one pass over the rows fills. A *panel* is codes stored by row.
- A *bucket* holds the sums of rows that no cut can separate: a bin, or a rank of categories.
- A *shard* is the rows that one thread works on. A *worker* is a process in a distributed fit.
- A *job* fills one node's histogram and gets its sibling's by subtraction. A *batch* is the jobs
  that run together.

Read `grower` first, and then the steps of a tree in order: `gradients`, `quantize`, `layout`,
`fill`, `search`, `scan`, `partition`, `leaves` and `model_nodes`. `workspace` allocates for them
all. The rest are options (`categories`, `constraints`, `random_cuts`, `symmetric` with
`level_scan`, `slopes`, `all_reduce`) and fast paths that find the same splits (`few_rows`,
`wide_sparse`).
"""
