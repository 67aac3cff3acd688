"""Engines that send each row down a tree, one node at a time.

- *Plain walk*: the reference engine, which reads the model's nodes as they are.
- *Compact node*: a split in 24 bytes. Leaves take no space.
- *Reference* (`ref`): a compact node's number, or the bitwise complement of a leaf's.
- *Walker*: one row on its way down one tree. Many advance together, so their loads overlap.
- *Level-order layout*: groups of shallow trees stored level by level, for one row at a time.
- *Scan*: a row meets all the splits of many small trees at once, with a tree in each byte lane.

Read `plain_walk`, then `compact_nodes` and `compact_walk`, which serve small batches. The few-rows
path starts in `row`, which calls `scan` or `level_order`. `scan_layout` builds the scan's layout.
"""
