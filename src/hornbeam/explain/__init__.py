"""What a model does, in terms of the user's columns."""
