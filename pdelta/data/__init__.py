"""Reading data files into tables."""
