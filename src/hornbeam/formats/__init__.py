"""Models in files. Start at `model_file`; other formats are in `importers` and `exporters`."""
