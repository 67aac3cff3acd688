"""Read the models of other libraries, one file a format, without importing those libraries."""
