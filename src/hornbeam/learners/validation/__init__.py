"""Holding rows out, and what is measured on them."""
