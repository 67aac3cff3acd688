"""The CART grower, for decision trees, forests and AdaBoost.

Most nodes of a full tree are tiny, so each is searched from its rows and no histogram is kept.

Terms:

- A *code* is the number of a value's bin, with 0 for a missing value. A *cut* is a split in terms
  of codes: those up to the cut go left. A *candidate* is a cut that is tried.
- An *entry* is a row of the node or, for a sparse feature, all of its rows that store nothing.
- A *channel* gives each of a range of entries an integer: a class's weights, or weights times a
  target. A *sweep* adds up each channel on the left of every candidate, and scores it.
- The *context* is the node being searched, and a *scratch* is one thread's buffers.
- A *panel* is a copy of the codes stored by row.
- In a distributed fit, the workers grow a *shared top* together, and then one *subtree* each.

Read `builder`, `problem` and `grower` first, and then the steps of a node in order:
`node_statistics`, `feature_search`, `read_codes`, `cut_search` or `categories`, `sweep` and
`apply_split`. Options are in `medians`, `prune`, `leaf_samples` and `relabelling`, and fast paths
in `ranks`, `multi_feature`, `channel_pairs`, `panel`, `sparse_index` and `batches`. For distributed
fits, read `sharded`, `shared_top`, `distributed_search`, `reductions` and `subtrees`.
"""
