"""From a source of samples to a model. Every road to a result fits here."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from segfcm.fcm import fitting
from segfcm.fcm.ordering import label_order
from segfcm.fcm.seeding import TooFewValuesError
from segfcm.fcm.solver import Fit, converge
from segfcm.fcm.spatial import JointProblem
from segfcm.methods import METHODS
from segfcm.model import Model
from segfcm.ndimage.subsampling import subsample
from segfcm.partition import Record
from segfcm.pipeline import constraints
from segfcm.pipeline.classes import CLASSES
from segfcm.pipeline.constraints import Start, membership_prior
from segfcm.pipeline.gain import with_own_gain
from segfcm.pipeline.predict import neighbour_problem
from segfcm.pipeline.sample import Sample, Source, as_histogram
from segfcm.pipeline.tissues import TISSUES
from segfcm.progress import stage

_FURTHEST_DRIFT = 0.25  # Of the gap to the nearest centre.


def fit(source: Source) -> tuple[Model, Record]:
    """Choose the count, fit the centres under the constraints, and put them in label order."""
    stage("Clustering")
    settings = source.settings
    clusters, counted = _count(source)
    sample = source.sample(clusters)

    asked = constraints.first_centers(source, sample, clusters, settings.anchors)
    if _input_leads(source, clusters):
        alone = replace(sample, features=sample.features[:1])
        plain, _ = _plain_fit(source, alone, asked._replace(centers=asked.centers[:, :1]))
        anchors = dict(enumerate(_in_input_units(source, plain.centers[:, 0]).tolist(), 1))
        start = constraints.first_centers(source, sample, clusters, anchors)
        plain = _solve(source, sample, clusters, start)
    elif not asked.given.any() and counted.centers.size:
        plain, start = _plain_fit(source, sample, asked._replace(centers=counted.centers))
    else:
        plain, start = _plain_fit(source, sample, asked)
    fitted = _with_neighbours(source, sample, Start(plain.centers, start.fixed)) or plain

    model = Model(
        settings.model_copy(update={"clusters": clusters}),
        source.normalisation.shared(),
        source.projection,
        fitted.centers,
        plain.centers,
        _levels(source, sample, fitted),
        given_order=np.arange(clusters),
        own_gain=np.ones(len(source.normalisation.scale)),
        norms=fitted.norms,
    )
    model, renumbered = _in_label_order(model, source, sample, asked.given)
    warnings = [*fitted.warnings, *renumbered]
    if fitted.stop == "max_iter":
        warnings.append(f"the fit did not converge with max_iter = {settings.max_iter}")
    record = Record(
        fitted.objectives, fitted.stop, counted.count_scores, fitted.shift, tuple(warnings)
    )
    return with_own_gain(model, source), record


def _input_leads(source: Source, clusters: int) -> bool:
    """Whether the centres are those of the input alone, and further channels only label voxels.

    In a joint fit, a scarce tissue can lose its cluster to one half of a common tissue.
    """
    settings = source.settings
    known = TISSUES[settings.tissues].always_present == clusters and settings.intensity_centers
    return bool(settings.channel and known and not (settings.centers or settings.seeds))


def _plain_fit(source: Source, sample: Sample, start: Start) -> tuple[Fit, Start]:
    """The fit without neighbours, and its start, in which any tissue that got lost is held."""
    settings, clusters = source.settings, len(start.centers)
    guided = start.fixed.any() or settings.centers or settings.priors or settings.ranges
    if (expected := TISSUES[settings.tissues].expected(sample, settings)) is not None:
        start = start._replace(centers=np.where(start.fixed[:, None], start.centers, expected))
    plain = _solve(source, sample, clusters, start)
    if expected is not None:
        if (held := _held_near(plain.centers, start)) is not None:
            start = held
            plain = _solve(source, sample, clusters, start)
    elif not guided and (anchors := _missing_tissues(source, sample, plain)):
        start = constraints.first_centers(source, sample, clusters, anchors)
        plain = _solve(source, sample, clusters, start)
    return plain, start


def _in_input_units(source: Source, feature: NDArray[np.floating]) -> NDArray[np.float64]:
    """Values of the first feature as intensities of the first channel."""
    return source.normalisation.to_input(feature[:, None] / source.projection.matrix[0, 0])[:, 0]


def _count(source: Source) -> tuple[int, Fit]:
    """The number of clusters, and the scores and any centres that choosing it gave."""
    settings, nothing = source.settings, Fit(np.empty((0, 0)))
    drawn = source.sample().drawn if settings.seeds else []
    least, listed = constraints.clusters_described(settings, drawn)
    if known := CLASSES.get(settings.tissues):
        return len(known.centers), nothing
    if settings.clusters != "auto":
        return settings.clusters, nothing
    # Strokes of two kinds on a photograph name all the things that the user wants.
    if listed or (settings.superpixels and len(drawn) > 1):
        return least, nothing
    if scores := source.count_scores():
        return max(min(scores, key=scores.__getitem__), least), replace(
            nothing, count_scores=scores
        )
    counted = _solve(source, replace(source.counting_sample(), priors=None, seeds=None), "auto")
    return max(len(counted.centers), least), counted


def _solve(source: Source, sample: Sample, clusters: int | str, start: Start | None = None) -> Fit:
    if start and source.settings.tissues in CLASSES:
        return Fit(start.centers)
    m, options = source.settings.m, source.settings
    centers = start.centers if start and start.given.any() else None
    fixed = start.fixed if start and start.fixed.any() else None

    def fit_on(units: Sample, binned: bool) -> Fit:
        prior = None if isinstance(clusters, str) else membership_prior(units, np.arange(clusters))
        samples = units.for_solver(m, prior)
        samples = as_histogram(samples) if binned else samples
        return fitting.fit(samples, clusters, options, start=centers, fixed=fixed)

    try:
        return fit_on(sample, binned=True)
    except TooFewValuesError:  # A rare value can escape the sample, or share a bin.
        parts = source.whole(2 if isinstance(clusters, str) else clusters)
        return fit_on(Sample.joined([part.inside() for part in parts]), binned=False)


def _held_near(centers: NDArray[np.float64], start: Start) -> Start | None:
    """A start that holds each centre that went too far at its limit; None if none did.

    A scarce tissue's centre leaves it for the voxels on a border.
    """
    first, moves = start.centers, centers - start.centers
    limits = _FURTHEST_DRIFT * np.sort(np.linalg.norm(first[:, None] - first, axis=2), axis=1)[:, 1]
    lengths = np.linalg.norm(moves, axis=1)
    if not (strayed := lengths > limits).any():
        return None
    moves[strayed] *= (limits[strayed] / lengths[strayed])[:, None]
    return Start(first + moves, start.fixed | strayed)


def _missing_tissues(source: Source, sample: Sample, fitted: Fit) -> dict[int, float]:
    if not source.settings.plain_intensity or fitted.centers.shape[1] > 1:
        return {}
    levels = _in_input_units(source, fitted.centers[:, 0])
    values = _in_input_units(source, subsample(sample.features[0], 30_000))
    return TISSUES[source.settings.tissues].missing(levels, values)


def _with_neighbours(source: Source, sample: Sample, start: Start) -> Fit | None:
    """Fit again, if the method's neighbour terms depend on the plain centres."""
    settings, clusters = source.settings, len(start.centers)
    if METHODS[settings.method].problem is None:
        smoothed = source.sample(clusters, start.centers)
        return None if smoothed is sample else _solve(source, smoothed, clusters, start)
    order = np.arange(clusters)
    parts = [
        neighbour_problem(part, membership_prior(part, order), start.centers, settings)
        for part in source.whole(clusters)
    ]
    return converge(
        JointProblem(parts),
        start.centers,
        tolerance=settings.tol * sample.for_solver(settings.m).spread,
        max_iter=settings.max_iter,
        fixed=start.fixed,
    )


def _levels(source: Source, sample: Sample, fitted: Fit) -> NDArray[np.float64]:
    """Each cluster's normalised intensity: its centre, or else the mean of its members."""
    settings = source.settings
    if settings.intensity_centers:
        return fitted.centers / np.diag(source.projection.matrix)
    prior = membership_prior(sample, np.arange(len(fitted.centers)))
    samples = sample.for_solver(settings.m, prior)
    memberships = fitting.memberships(samples, fitted, settings)
    # The soft part decides only for a cluster that is no unit's strongest.
    members = (memberships == memberships.max(axis=0)) + 1e-9 * memberships.astype(float)
    weights = members * samples.amounts + 1e-300
    return np.einsum("kn,cn->kc", weights, sample.values) / weights.sum(axis=1, keepdims=True)


def _in_label_order(
    model: Model, source: Source, sample: Sample, named: NDArray[np.bool_]
) -> tuple[Model, list[str]]:
    """Sort the clusters. Also say where a number that the user gave is not its label."""
    seeded = constraints.seed_labels(sample.drawn, len(named))
    kept = [label - 1 for label in seeded.values()]
    if source.settings.tissues in CLASSES:
        kept = list(range(len(named)))
    order = label_order(model.levels, colour=source.colour, kept=kept)
    model = model.reordered(order)
    if sample.priors is None:
        model = replace(model, given_order=np.arange(len(order)))
    notes = [
        f"the seeds drawn as {number} have label {label}, since there are {len(order)} clusters"
        for number, label in seeded.items()
        if number != label
    ]
    if source.settings.tissues == "none" or source.settings.priors or source.settings.ranges:
        notes += [
            f"the cluster given as {k + 1} has label {place + 1}, since labels ascend"
            for place, k in enumerate(order)
            if k != place and named[k]
        ]
    return model, notes
