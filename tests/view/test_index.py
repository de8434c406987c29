import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from segfcm import view
from segfcm.view.review import Measures, review

SCRIPT = '<script>alert(1)<script> & "#1%20?" <img src=x onerror=alert(2)>.nii'
USUAL = Measures("scan", 3, ("CSF", "grey", "white"), (200, 600, 500), "mL", 0.15, 9, True)


def cohort(count):
    random = np.random.default_rng(0)
    return [
        replace(
            USUAL,
            sizes=tuple(USUAL.sizes * random.normal(1, 0.05, 3) * random.normal(1, 0.1)),
            uncertainty=random.normal(0.15, 0.02),
            findings=[],
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({"sizes": (80, 240, 200)}, "total 520 mL, usually 1,"),
        ({"sizes": (450, 470, 380)}, "CSF is 35%, usually 15%"),
        ({"uncertainty": 0.4}, "uncertainty 0.40, usually 0.15"),
        ({"converged": False}, "did not converge"),
        ({"dimensions": 2}, "unlike the rest: 2-D"),
        ({"names": ("a", "b"), "sizes": (1, 2)}, "unlike the rest: 2 clusters"),
    ],
)
def test_the_one_bad_case_among_five_hundred_is_found(change, finding):
    cases = [*cohort(499), bad := replace(USUAL, findings=[], **change)]
    review(cases)
    assert max(cases, key=lambda case: case.severity) is bad
    assert bad.findings[0].startswith(finding)
    assert sum(bool(case.findings) for case in cases) <= 3


def test_a_slight_difference_among_equal_cases_is_no_finding():
    cases = [replace(USUAL, findings=[]) for _ in range(20)]
    cases[0].sizes, cases[0].uncertainty = (205, 610, 490), 0.16
    review(cases)
    assert not any(case.findings for case in cases)


@pytest.fixture
def index(phantom, tmp_path):
    """Twelve cases whose first cluster grows with their number, and four with something wrong."""
    first = phantom.save(tmp_path / "first")
    view.write_report(first / "report.html", phantom)
    cases = []
    for number, name in enumerate(
        [*(f"sub-{k}/T1.nii" for k in range(12)), SCRIPT, "tiny", "lost"]
    ):
        record = json.loads((first / "result.json").read_text())
        record["outputs"]["report.html"] = ""
        record["clusters"][0]["size"] += number
        for cluster in record["clusters"] if name == "tiny" else ():
            cluster["size"] /= 10
        folder = shutil.copytree(first, tmp_path / "out" / name)
        (folder / "result.json").write_text("{" if name == "lost" else json.dumps(record))
        cases.append(view.IndexCase(name, folder))
    error = "/home/Jane Quux/z.nii: is empty <b>"
    cases.append(view.IndexCase("z.nii", tmp_path / "out/z.nii", error))
    return view.write_index(tmp_path / "out", cases)


def names(page):
    return page.locator("tbody td:nth-child(2)").all_text_contents()


def test_failures_and_outliers_come_first_and_headings_sort(page, index):
    page.goto(index.as_uri())
    assert names(page)[:3] == ["lost", "z.nii", "tiny"]
    page.get_by_role("button", name="cluster 1").click()
    assert names(page)[:3] == [SCRIPT, "sub-11/T1.nii", "sub-10/T1.nii"]
    page.get_by_role("button", name="cluster 1").click()
    assert names(page)[:2] + names(page)[-2:] == ["tiny", "sub-0/T1.nii", "lost", "z.nii"]
    page.get_by_role("button", name="Case").click()
    assert names(page)[2:14] == [f"sub-{k}/T1.nii" for k in range(12)]
    page.get_by_role("button", name="Findings").click()
    assert names(page)[:3] == ["lost", "z.nii", "tiny"]


def test_a_name_is_text_and_leads_to_its_thumbnail_and_report(page, index, tmp_path):
    moved = index.parent.rename(tmp_path / "moved")
    page.goto((moved / "index.html").as_uri())
    assert page.get_by_text("is empty <b>", exact=True).is_visible()
    assert "Quux" not in page.content()
    assert str(tmp_path) not in page.content()
    picture = page.locator("tr", has_text="<script>").locator("img").element_handle()
    page.wait_for_function("picture => picture.naturalWidth > 0", arg=picture)
    page.get_by_role("link", name=SCRIPT).click()
    page.wait_for_selector("body[data-ready]")
    assert page.title() == "Segmentation report"


def test_an_empty_batch_and_a_name_that_is_no_unicode(tmp_path):
    assert "Batch review" in view.write_index(tmp_path, []).read_text("utf-8")
    case = view.IndexCase("caf\udce9.png", tmp_path / "x", "is empty")
    assert "caf?.png" in view.write_index(tmp_path, [case]).read_text("utf-8")
