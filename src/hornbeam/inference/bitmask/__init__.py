"""The engine for large batches, which applies each split to a block of rows at once."""
