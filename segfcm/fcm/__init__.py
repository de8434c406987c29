"""Fuzzy c-means: one solver, and the samples, costs and seeding rules that vary it."""
