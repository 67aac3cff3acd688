"""Tables in files. PyArrow reads and writes the cells, and this package finds headers and types."""
