"""A lazy view of the data, and its products."""
