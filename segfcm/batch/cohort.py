"""One model for many cases. Each function here runs in a worker; `teaching` calls them in turn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.api.models import model_text
from segfcm.batch.case import Case
from segfcm.batch.ledger import stamps
from segfcm.batch.work import files_of, job_for
from segfcm.config import Request, Settings
from segfcm.fcm import fitting
from segfcm.fcm.samples import Samples
from segfcm.parallel import limit_threads
from segfcm.partition import Model
from segfcm.pipeline import gain
from segfcm.pipeline.route import fit_options, route_for
from segfcm.pipeline.run import label_order
from segfcm.pipeline.scene import prepare


class Reference(NamedTuple):
    """A model whose scale and projection are the space in which the cases' samples meet."""

    model: Model
    settings: Settings
    colour: bool

    def request(self, asked: Request) -> Request:
        """`asked` with the preset fixed, which each header would otherwise choose."""
        return Request({**asked.chosen, "preset": self.settings.preset})


def fit_one(case: Case, asked: Request) -> tuple[Reference, dict[str, str]]:
    """The model of one case, and the stamps of its files."""
    job = job_for(case, asked)
    model = job.run().model
    calibration = replace(model.calibration, limits=None, noise=None)
    model = replace(model, calibration=calibration, spatial_strength=None, mrf_strength=None)
    return Reference(model, job.settings, job.image.colour), stamps(files_of(job))


def sample(
    case: Case, asked: Request, reference: Reference, count: int
) -> tuple[Samples, dict[str, str]]:
    """`count` samples of equal weight in the reference's space, and the stamps of the files."""
    job, model = job_for(case, reference.request(asked)), reference.model
    with limit_threads(job.settings.threads):
        scene = prepare(job.image, job.settings, job.guidance, model.calibration)
        samples = route_for(scene, job.settings, job.guidance, model).sample()
        if gain.has_gain(model, scene.colour, job.settings):
            data = gain.fit_gain(model, scene.calibration, samples).to_model(samples.data.T).T
            samples = replace(samples, data=np.ascontiguousarray(data, np.float32))
    index = np.searchsorted(np.cumsum(samples.shares), (np.arange(count) + 0.5) / count)
    return replace(samples.subset(index), weights=None), stamps(files_of(job))


def fit_pooled(reference: Reference, parts: Sequence[Samples]) -> Reference:
    """The reference with centres that were fitted on all of `parts`."""
    model, settings = reference.model, reference.settings

    def joined(name: str) -> Any:
        rows = [getattr(part, name) for part in parts]
        return None if rows[0] is None else np.hstack(rows)

    pool = Samples(joined("data"), settings.m, penalty=joined("penalty"), prior=joined("prior"))
    guided = settings.centers or settings.anchors or pool.prior is not None
    labels = np.arange(len(model.centers)) + 1
    held = settings.fix_centers | np.isin(labels, [*settings.anchors])
    found = fitting.fit(
        pool,
        len(model.centers) if guided else settings.clusters,
        fit_options(settings),
        start=model.centers if guided else None,
        fixed=held if guided else None,
    )
    return reference._replace(model=replace(model, centers=found.centers, norms=found.norms))


def measure(case: Case, asked: Request, reference: Reference) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each cluster's share of a case, and its centre there in the case's calibrated units."""
    result = job_for(case, reference.request(asked)).run(reference.model)
    counts = np.array([cluster.count for cluster in result.clusters])
    return counts / counts.sum(), result.centers / result.model.calibration.scale


def finished(reference: Reference, measures: Sequence[tuple[NDArray[Any], NDArray[Any]]]) -> str:
    """The text of the model file, with labels that ascend as they do in a single image."""
    model = reference.model
    if measures:
        shares, centers = (np.array(each) for each in zip(*measures, strict=True))
        weights = np.broadcast_to(shares[..., None] + 1e-9, centers.shape)
        order = label_order(np.average(centers, axis=0, weights=weights), reference.colour)
        model = model.reordered(order)
    return model_text(model, reference.settings)
