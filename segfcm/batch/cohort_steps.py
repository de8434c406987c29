"""The steps of a cohort fit that run in a worker. `cohort.py` calls them in turn."""

from collections.abc import Sequence
from dataclasses import replace

from segfcm.api.models import model_text
from segfcm.api.segment import naming
from segfcm.batch.case import Case
from segfcm.batch.ledger import stamps
from segfcm.batch.work import files_of, job_for
from segfcm.config import Request
from segfcm.model import Model
from segfcm.parallel import limit_threads
from segfcm.pipeline.fit import fit
from segfcm.pipeline.pool import Pool
from segfcm.pipeline.run import source_of


def fit_reference(case: Case, asked: Request) -> tuple[Model, dict[str, str]]:
    """The model of one case, in whose space the samples of all will meet; and its files' stamps."""
    job = job_for(case, asked)
    with naming(job.path), limit_threads(job.settings.threads):
        model, _ = fit(source_of(job.image, job.settings, job.auxiliary)[1])
    return model, stamps(files_of(job))


def sample(case: Case, asked: Request, reference: Model, size: int) -> tuple[Pool, dict[str, str]]:
    """What a case adds to the pool, and its files' stamps."""
    job = job_for(case, replace(asked, of_model={"preset": reference.settings.preset}))
    with limit_threads(job.settings.threads):
        _, source = source_of(job.image, job.settings, job.auxiliary, reference)
        return Pool.of(source, reference, size), stamps(files_of(job))


def model_file(reference: Model, pools: Sequence[Pool]) -> str:
    """The text of the model that is fitted on `pools`; without any, of the reference."""
    return model_text(fit(Pool.joined(pools))[0] if pools else reference)
