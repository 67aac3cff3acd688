"""From what users hold to features, codes and targets.

Follow a table through `table`, `inference` (its schema), `extraction` (its features), `edges` (its
bins) and `encoding` (its codes). `targets` reads `y`, and `files` reads tables from disk.
"""
