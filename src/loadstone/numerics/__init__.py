"""Numerical tools that know nothing of factors."""
