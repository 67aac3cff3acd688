"""The types and scalar functions that every algorithm and device shares."""
