import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from segfcm import view
from segfcm.view.review import Figures, review

SCRIPT = '<script>alert(1)<script> & "#1%20?" <img src=x onerror=alert(2)>.nii'
USUAL = Figures("scan", 3, ("CSF", "grey", "white"), (200, 600, 500), "mL", 0.15, True)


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


def test_unrelated_photographs_are_not_compared():
    photo = Figures("photo", 2, ("cluster 1", "cluster 2"), (500, 500), None, 0.02, True, False)
    cases = [replace(photo, findings=[]) for _ in range(20)]
    cases[0].sizes, cases[1].uncertainty = (990, 10), 0.3
    cases[2].names, cases[2].sizes = ("cluster 1", "cluster 2", "cluster 3"), (1, 2, 3)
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
    page.frame_locator("iframe").locator("body[data-ready]").wait_for()
    assert (page.inner_text("#name"), page.title()) == (SCRIPT, f"{SCRIPT} · Batch review")


def open_case(page, name):
    page.get_by_role("link", name=name).click()
    page.wait_for_selector("dialog[open]")


def test_cases_are_stepped_through_and_a_verdict_survives_a_reload(page, index):
    page.goto(index.as_uri())
    order = names(page)[2:]
    open_case(page, "tiny")
    assert page.inner_text("#findings").startswith("total ")
    assert page.is_disabled("#previous")
    page.select_option("[name=verdict]", "rejected")
    page.fill("#note", "too small")
    page.click("#next")
    assert page.inner_text("#name") == order[1]
    assert page.input_value("#note") == ""
    for key in "anp":
        page.keyboard.press(key)
    page.reload()
    assert page.inner_text("#name") == order[1]
    assert page.input_value("[name=verdict]") == "accepted"
    page.click("#back")
    verdicts = page.locator("tbody td:nth-child(4)").all_text_contents()
    assert verdicts[:3] == ["rejected", "accepted", ""]
    assert page.inner_text("#reviewed") == "2"


def test_verdicts_download_as_text_and_end_with_their_result(page, index):
    page.goto(index.as_uri())
    open_case(page, SCRIPT)
    page.fill("#note", '=1+1, "a"')
    page.frame_locator("iframe").locator("[data-ready] .stage").first.click()
    page.keyboard.press("u")  # The keys also work from within the report.
    page.wait_for_selector("td.unsure", state="attached")
    page.keyboard.press("Escape")
    with page.expect_download() as download:
        page.click("#download")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        rows = {row.pop("case"): list(row.values()) for row in csv.DictReader(file)}
    assert rows[f"./{SCRIPT}"] == ["unsure", '\'=1+1, "a"', ""]
    assert (len(rows), rows["z.nii"]) == (16, ["failed", "", "is empty <b>"])

    edit(index.parent / SCRIPT, lambda record: record["outputs"].update({"labels.nii.gz": "new"}))
    view.write_index(index.parent, [view.IndexCase(SCRIPT, index.parent / SCRIPT)])
    page.reload()
    assert page.inner_text("#reviewed") == "0"


def test_a_browser_that_stores_nothing_still_reviews_and_says_so(page, index):
    page.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw 0 } })")
    page.goto(index.as_uri())
    assert page.is_visible("#unsaved")
    open_case(page, "tiny")
    page.keyboard.press("a")
    assert page.inner_text("#reviewed") == "1"


def test_order_and_place_are_kept_on_the_way_back(page, index):
    page.goto(index.as_uri())
    page.get_by_role("button", name="cluster 1").click()
    order = names(page)
    page.get_by_role("link", name="sub-2/").scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    open_case(page, "sub-2/")
    page.click("#next")
    assert page.inner_text("#name") == "sub-1/T1.nii"
    page.click("#previous")
    page.evaluate("history.back()")
    page.wait_for_selector("dialog", state="hidden")
    assert names(page) == order
    assert page.evaluate("scrollY") == place > 0
    page.reload()
    assert names(page) == order


def edit(folder, change):
    record = json.loads((folder / "result.json").read_text())
    change(record)
    (folder / "result.json").write_text(json.dumps(record))


def rewritten(index, sizes):
    """The index of cases with these cluster rows: (tissue, size, unit) for each of three."""
    cases = [view.IndexCase(str(k), index.parent / f"sub-{k}/T1.nii") for k in range(len(sizes))]
    for case, rows in zip(cases, sizes, strict=True):
        clusters = [
            {"label": label, "tissue": tissue, "size": size, "size_unit": unit}
            for label, (tissue, size, unit) in enumerate(rows, 1)
        ]
        edit(case.folder, lambda record, clusters=clusters: record.update(clusters=clusters))
    return view.write_index(index.parent, cases).as_uri()


def test_wrong_brains_come_first_even_if_they_are_half_of_the_batch(page, index):
    right, wrong = (230, 640, 530), (709, 900, 1200)
    sizes = [
        [*zip(("CSF", "grey matter", "white matter"), volumes, ["mL"] * 3, strict=True)]
        for volumes in [right, wrong] * 6
    ]
    sizes[0].reverse()  # as in a T2, where CSF is the last label
    page.goto(rewritten(index, sizes))
    assert sorted(map(int, names(page)[:6])) == [1, 3, 5, 7, 9, 11]
    assert page.inner_text("#unusual") == "6"


def test_totals_sort_within_their_unit(page, index):
    totals = [(1, "mL"), (2, "mm²"), (3, "mL"), (4, "mm²")]
    page.goto(rewritten(index, [[(None, *total)] * 3 for total in totals]))
    page.get_by_role("button", name="Total").click()
    assert names(page) == ["2", "0", "3", "1"]


def test_the_index_fits_a_phone(phone, index):
    phone.goto(index.as_uri())
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    phone.get_by_role("link", name="tiny").tap()
    legend = phone.frame_locator("iframe").locator("[data-ready] #readout").bounding_box()
    assert legend["y"] + legend["height"] <= 664


def test_an_empty_batch_and_a_name_that_is_no_unicode(tmp_path):
    assert "Batch review" in view.write_index(tmp_path, []).read_text("utf-8")
    case = view.IndexCase("caf\udce9.png", tmp_path / "x", "is empty")
    assert "caf?.png" in view.write_index(tmp_path, [case]).read_text("utf-8")
