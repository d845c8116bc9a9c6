"""Thin adapters for arrays and DataFrames: the two scikit-learn transformers, and the functions that go with them."""
