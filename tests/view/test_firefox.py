"""The main uses of both pages in Firefox, which Playwright cannot drive as Debian ships it."""

import shutil
import socket

import pytest

import segfcm
from segfcm import view

marionette = pytest.importorskip("marionette_driver.marionette")
Wait = pytest.importorskip("marionette_driver").Wait
CONTROL = "\ue009"


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if (program := shutil.which("firefox-esr") or shutil.which("firefox")) is None:
        pytest.skip("no Firefox is on PATH; install Debian's firefox-esr package")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder = tmp_path_factory.mktemp("firefox")
    options = {"headless": True, "workspace": str(folder), "gecko_log": str(folder / "log")}
    browser = marionette.Marionette(
        bin=program, port=port, prefs={"network.online": False}, **options
    )
    browser.start_session()
    browser.set_window_rect(width=1280, height=800)
    browser.timeout.implicit = 30
    yield browser
    browser.quit(in_app=False, clean=True)
    browser.cleanup()


@pytest.fixture
def out(phantom, tmp_path):
    cases = [view.IndexCase(name, tmp_path / name) for name in "abc"]
    result = segfcm.segment(phantom.image, preset="scan", clusters=3, report=True)
    for case in cases:
        result.save(case.folder)
    return view.write_index(tmp_path, cases).parent


def find(firefox, selector):
    return firefox.find_element("css selector", selector)


def read(firefox, name):
    return find(firefox, f"[data-read='{name}']").text


def voxel(firefox):
    return tuple(map(int, read(firefox, "voxel").split(",")))[::-1]


def test_the_report_reads_out_pages_and_zooms(firefox, out, phantom):
    firefox.navigate((out / "a/report.html").as_uri())
    stage = find(firefox, "[data-ready] .stage")
    mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
    mouse.pointer_move(-90, -70, origin=stage).click().perform()
    z, y, x = voxel(firefox)
    shown = [float(read(firefox, label)) for label in (1, 2, 3)]
    assert shown == pytest.approx(phantom.memberships[:, z, y, x], abs=0.01)
    assert len(firefox.find_elements("css selector", ".crosshair:not([hidden])")) == 3

    def turn_wheel(distance):
        firefox.actions.sequence("wheel", "wheel").scroll(
            -90, -70, 0, distance, origin=stage
        ).perform()

    turn_wheel(120)
    Wait(firefox).until(lambda _: voxel(firefox) == (z + 1, y, x))
    firefox.actions.sequence("key", "keys").key_down(CONTROL).perform()
    turn_wheel(-120)
    firefox.actions.release()
    Wait(firefox).until(lambda _: find(firefox, "#zoom").text.startswith("1.3"))
    assert voxel(firefox) == (z + 1, y, x)

    find(firefox, "#mode").send_keys("o")
    assert not find(firefox, "#overlay").is_selected()
    assert find(firefox, "#mode").get_property("value") == "labels"


def test_the_index_keeps_its_order_and_its_verdicts(firefox, out):
    firefox.navigate((out / "index.html").as_uri())
    for _ in range(2):
        find(firefox, "th button").click()
    firefox.find_element("link text", "c").click()
    find(firefox, "dialog[open] #next").click()
    firefox.switch_to_frame(find(firefox, "iframe"))
    find(firefox, "[data-ready] .stage").send_keys("r")
    firefox.switch_to_frame()
    find(firefox, "td.rejected")
    firefox.refresh()
    assert find(firefox, "#name").text == "b"
    assert find(firefox, "[name=verdict]").get_property("value") == "rejected"
    find(firefox, "#back").click()
    assert find(firefox, "tbody td:nth-child(2)").text == "c"
