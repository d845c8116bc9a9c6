"""Solvers and penalties, as plain functions on a `Matrix`, and the rules for q and for strength."""
