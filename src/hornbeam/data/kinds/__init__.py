"""The kinds of column and of learned feature, one to a file. `registry` lists them."""
