"""`segment` and the result that it returns."""

from segfcm.api.job import Job, plan, segment
from segfcm.api.result import Result

__all__ = ["Job", "Result", "plan", "segment"]
