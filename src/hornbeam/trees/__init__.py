"""Growing one tree: from histograms, exactly as CART does, or on a GPU."""
