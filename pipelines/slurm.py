"""A batch on a SLURM cluster, through dask-jobqueue (pip install dask-jobqueue).

This script has NOT been run on a real cluster. Set the queue, the sizes and the time to your
site's, and start it on a login node:

    python pipelines/slurm.py SCANS OUT pipelines/brain-mr-cohort.toml

Every node must see SCANS, OUT and this Python environment under the same paths. If the jobs run
out of time, start it again: finished cases are kept.
"""

import logging
import sys

from dask_jobqueue import SLURMCluster

from segfcm import batch

scans, output, pipeline = sys.argv[1:]
logging.basicConfig(level=logging.INFO, format="%(message)s")  # Progress, once a minute.

with SLURMCluster(
    queue="normal",
    cores=8,  # A job takes 8 cases at a time,
    processes=1,
    memory="32GB",  # so this is 8 times what one case needs.
    walltime="02:00:00",
    scheduler_options={"dashboard": False},
) as cluster:
    cluster.scale(jobs=4)
    rows = batch.run(scans, output, scheduler=cluster, preset=pipeline)

sys.exit(any(row["status"] == "failed" for row in rows))
