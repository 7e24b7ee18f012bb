"""Reading data files, and writing tables of results."""
