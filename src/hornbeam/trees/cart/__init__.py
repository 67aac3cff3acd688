"""Find one node's best split from its own rows, with no histogram kept between nodes.

An *entry* is a row of the node, or for a sparse feature all of its rows that store nothing. A
*plane* gives a stretch of entries a whole number each: a class's weights, or weights times a
target. A *candidate* is a cut, and a *sweep* adds up each plane on the left of every candidate
and scores it.
"""
