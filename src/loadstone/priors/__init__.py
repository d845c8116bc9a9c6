"""Penalties and learned priors on the loadings."""
