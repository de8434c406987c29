"""Fuzzy c-means: one solver, and the samples, costs and seeding rules that vary it."""

from segfcm.lazy import exports

__all__, __getattr__ = exports(
    __name__,
    estimator="FuzzyCMeans",
    validity="davies_bouldin partition_coefficient partition_entropy silhouette xie_beni",
    **{"segfcm.fuzzy.equivalence": "FuzzyEquivalence", "segfcm.fuzzy.relations": "similarity"},
)
