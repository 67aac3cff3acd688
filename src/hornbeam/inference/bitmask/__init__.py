"""The engine for large batches, which applies each split to 512 rows at once.

- *Block*: 512 consecutive rows.
- *Test*: a feature with a threshold or a category set. Many splits may share one.
- *Mask*: a bit for each row of a block. A test's mask has the rows that go right.
- *Top*: the part of a tree that masks evaluate. A *whole* top is the entire tree.
- *Exit*: where a row leaves a top. It is a leaf, or a compact node from which the row walks on.
- *Slice*: the mask of one bit of a number that each row has, such as its exit.
- *Stage*: consecutive trees whose masks and values fit in the processor's cache together.
- *Plan*: a model's tests, tops and stages.

Read `bits`, then follow a block through `engine`: `reading` gets its keys, `masks` or
`sparse_masks` evaluates the tests, `tops` finds the exits and `leaf_sums` adds their values.
`plans` builds the plan beforehand, with `top_building` and `rare_splits`.
"""
