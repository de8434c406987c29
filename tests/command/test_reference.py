"""What is generated from the settings and the docstrings."""

import inspect
import runpy
from pathlib import Path

import pytest

from segfcm.cli import main

ROOT = Path(__file__).parents[2]
GENERATE = runpy.run_path(str(ROOT / "scripts/generate.py"))


@pytest.mark.parametrize("name", GENERATE["FILES"])
def test_a_generated_file_is_current(name):
    stored = (ROOT / name).read_text("utf-8")
    assert stored == GENERATE["FILES"][name](), "run: python scripts/generate.py"


def test_every_public_function_documents_its_parameters():
    functions = {n: f for n, f in GENERATE["public_names"]().items() if inspect.isfunction(f)}
    bare = [
        name
        for name, function in functions.items()
        if inspect.signature(function).parameters
        and "Parameters\n----------" not in (inspect.getdoc(function) or "")
    ]
    assert not bare


def test_help_leads_with_the_usual_flags_and_shows_values_and_defaults(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    text = " ".join(capsys.readouterr().out.split())
    assert text.index("--clusters N") < text.index("--window LOW:HIGH") < text.index("--tol NUMBER")
    assert "The most iterations. Default: 300." in text
