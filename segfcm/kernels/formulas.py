"""The scalar formulas that the CPU and GPU kernels share. All work in float32."""

import numpy as np

from segfcm.jit import scalar

f32 = np.float32

ZERO, ONE = f32(0), f32(1)
LEAST_COST = f32(1e-20)
"""Added to each cost, so that a sample on a centre gets membership 1 and not NaN."""


@scalar
def smaller(a: f32, b: f32) -> f32:
    """The minimum in one instruction. `min` takes three, to handle NaN."""
    return a if a < b else b


@scalar
def larger(a: f32, b: f32) -> f32:
    """The maximum in one instruction."""
    return a if a > b else b


@scalar
def exp2(x: f32) -> f32:
    """2 ** x to seven digits, in arithmetic that vectorises, which libm's does not.

    Results stop at 2 ** -60, so that products of them never become slow denormals.
    """
    x = smaller(larger(x, f32(-60)), f32(60))
    biased = np.int32(x + f32(127.5))
    t = (x - f32(np.int32(biased - 127))) * f32(0.69314718)
    tail = f32(1 / 6) + t * (f32(1 / 24) + t * (f32(1 / 120) + t * f32(1 / 720)))
    return (ONE + t * (ONE + t * (f32(0.5) + t * tail))) * np.int32(biased << 23).view(f32)


@scalar
def log2(x: f32) -> f32:
    """The binary logarithm of x > 0, from its exponent bits and a series for the rest."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)
    rest = np.int32(bits - (exponent << 23)).view(f32)  # Between sqrt(1/2) and sqrt(2).
    s = (rest - ONE) / (rest + ONE)
    t = s * s
    series = ONE + t * (f32(1 / 3) + t * (f32(1 / 5) + t * f32(1 / 7)))
    return f32(exponent) + f32(2.88539008) * s * series


@scalar
def power(x: f32, exponent: f32) -> f32:
    """x ** exponent for x >= 0."""
    return exp2(exponent * log2(x))


@scalar
def closeness(cost: f32, least: f32, m: f32) -> f32:
    """A membership before it is normalised. Dividing by the least cost prevents overflow."""
    return power(least / cost, ONE / (m - ONE))


@scalar
def dissent(membership: f32, distance: f32, m: f32) -> f32:
    """FLICM's term: the cost that a voxel adds to a cluster for each of its neighbours."""
    return power(larger(ONE - membership, ZERO), m) * distance


@scalar
def patch_cost(a: f32, b: f32, expected: f32) -> f32:
    """One voxel's share of a patch distance. NaN, outside the mask, counts as a typical match."""
    squared = (a - b) * (a - b)
    return squared if squared == squared else expected


@scalar
def likeness(squared: f32, reach: f32) -> f32:
    """A bell like `exp(-4 squared * reach)` at a fifth of the cost. NaN gives 0."""
    rest = larger(ONE - squared * reach, ZERO)
    return (rest * rest) * (rest * rest)


@scalar
def patch_weight(total_cost: f32, a: f32, b: f32, expected: f32, reach: f32) -> f32:
    """The weight of a 27-voxel patch: 1 until it differs by more than noise explains.

    The centres `a` and `b` count three times, or a single distinct voxel would be averaged away.
    """
    mean = (total_cost + f32(2) * (a - b) * (a - b)) * f32(1 / 29)
    return likeness(larger(mean - expected, ZERO), reach)


@scalar
def belief(evidence: f32, floor: f32, votes: f32) -> f32:
    """A mean-field belief before it is normalised. Evidence of 0 gives a belief of 0."""
    return (evidence + (floor if evidence > ZERO else ZERO)) * exp2(votes * f32(1.44269504))
