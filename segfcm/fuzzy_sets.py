"""Operations on membership maps: arrays of any shape whose values run from 0 to 1."""

from segfcm.fuzzy.sets import alpha_cut, complement, intersection, misfit, union

__all__ = ["alpha_cut", "complement", "intersection", "misfit", "union"]
