"""Tables in files, read and written through DuckDB."""
