"""The rows of the truth suite: a module for each topic, with a list `ROWS`."""
