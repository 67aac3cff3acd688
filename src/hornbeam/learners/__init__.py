"""Training algorithms. Each takes a configuration and a dataset, and gives a model."""
