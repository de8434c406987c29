"""Flags that take several values, as people type them."""

import json
import shutil
from pathlib import Path

import pytest
from phantoms import blobs
from PIL import Image

from segfcm.cli import main


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(blobs()[0].astype("u1")).save("a.png")
    for name in "bc":
        shutil.copy("a.png", f"{name}.png")


@pytest.mark.parametrize(
    ("flags", "name", "expected"),
    [
        ("--maps uncertainty --maps corrected", "maps", ["uncertainty", "corrected"]),
        ("--features intensity --features position", "features", ["intensity", "position"]),
        ("--anchors 1=40 --anchors=3=200", "anchors", {"1": 40, "3": 200}),
        ("--ranges 1=0:90 --ranges 3=120:255", "ranges", {"1": [0, 90], "3": [120, 255]}),
        ("--anchors 1=40 --anchors= --anchors 3=200", "anchors", {"3": 200}),
        ("--cutout 1 --cutout 3", "cutout", [1, 3]),
        ("--spacing 1,1 --spacing 2,2", "spacing", [2, 2]),
    ],
)
def test_a_repeated_flag_adds_to_a_set_and_replaces_a_value(flags, name, expected):
    assert main(f"a.png -o out --clusters 3 {flags}".split()) == 0
    assert json.loads(Path("out/result.json").read_text())["settings"][name] == expected


@pytest.mark.parametrize("command", ["", "batch"])
@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("a.png --channel b.png c.png", "--channel b.png --channel c.png"),
        ("a.png --priors=b.png c.png", "--priors b.png --priors c.png"),
        ("a.png --maps uncertainty corrected", "--maps takes one word"),
        ("--maps uncertainty, corrected a.png", "NAME,..."),
        ("a.png --objects 1 2", "LABEL,..."),
        ("a.png --mrf false", "--no-mrf"),
        ("a.png --spacing 1 2", "[Z,]Y,X"),
        ("a.png --window -10 100", "LOW:HIGH"),
        ("a.png --window -10,100", "with a colon"),
        ("a.png --ranges 1=50", "with a colon"),
    ],
)
def test_a_value_too_many_is_not_taken_for_an_input(command, words, advice, capsys):
    assert main(f"{command} {words} -o out".split()) == 2
    assert advice in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "words", ["a.png --maps uncertainty b.png", "--channel c.png a.png b.png --clusters 3"]
)
def test_inputs_may_follow_such_a_flag(words):
    assert main(f"{words} -o out".split()) == 0
    assert all(Path("out", name, "result.json").exists() for name in ("a.png", "b.png"))
