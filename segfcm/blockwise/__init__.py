"""Volumes larger than memory: an overview, a fit on patches, then a prediction in blocks."""
