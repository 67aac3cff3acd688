"""Grow single trees: from histograms (`histogram`), as CART does (`cart`), or on a GPU (`cuda`)."""
