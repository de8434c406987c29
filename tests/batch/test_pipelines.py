"""Each worked pipeline, run by the command in its own header."""

import csv
import re
import runpy
import shlex
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from segfcm.cli import main

pytestmark = pytest.mark.usefixtures("tasks")

ROOT = Path(__file__).parents[2]
EXPECTED = {
    "brain-mr-cohort": ({"tissue_2": "grey matter"}, ["*/report.html", "*/uncertainty.nii.gz"]),
    "head-ct": (
        {"tissue_3": "grey matter", "center_unit": "HU"},
        ["*/segmentation.dcm", "*/lesions.csv"],
    ),
    "body-ct": ({"tissue_2": "lung", "size_unit": "mL"}, ["*/cutout.nii.gz"]),
    "ki67": ({"positive_count": "19"}, ["*/objects.csv"]),
    "nuclei": ({"object_count": "80"}, ["*/objects.csv", "index.html"]),
    "photographs": ({"clusters": "5"}, ["index.html", "*/regions.*", "*/report.html"]),
    "textures": ({"preset": "texture"}, ["*/labels.png"]),
    "textbook": ({"clusters": "4"}, ["*/labels.png"]),
}


@pytest.mark.parametrize("path", sorted(ROOT.glob("pipelines/*.toml")), ids=lambda path: path.stem)
def test_pipeline(path, out, monkeypatch):
    monkeypatch.chdir(ROOT)
    words = shlex.split(re.search(r"^#   segfcm (.*)", path.read_text(), re.MULTILINE)[1])
    assert main([*words, "-o", str(out)]) == 0
    with (out / "summary.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    cells, files = EXPECTED[path.stem]
    assert cells.items() <= row.items()
    assert all(int(row[f"count_{k + 1}"]) > 200 for k in range(int(row["clusters"])))
    assert all(any(out.glob(pattern)) for pattern in files)


def test_the_slurm_script_hands_its_cluster_to_the_batch(folder, out, monkeypatch):
    from segfcm.batch import runner

    cluster, given = SimpleNamespace(scale=lambda jobs: None), []
    jobqueue = SimpleNamespace(SLURMCluster=lambda **_: nullcontext(cluster))
    monkeypatch.setitem(sys.modules, "dask_jobqueue", jobqueue)
    monkeypatch.setattr(
        runner, "dask_executor", lambda c: given.append(c) or runner.LocalExecutor(1)
    )
    monkeypatch.setattr(sys, "argv", ["slurm.py", str(folder), str(out), "scan"])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(ROOT / "pipelines/slurm.py")
    assert not stop.value.code and given == [cluster] and (out / "a.png/labels.png").exists()
