"""Fuzzy sets, similarity relations and fuzzy equivalence."""
