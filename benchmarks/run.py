"""Run every CPU benchmark in turn, and print its Markdown tables. Keep the machine idle.

    python benchmarks/run.py DATA [--ants PYTHON] [--only NAME ...]

DATA holds the folders brainweb, bsds, kinds and outex; docs/speed.md lists their files.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path


def scripts(data, ants, scratch):
    return {
        "brain": [data, *(["--ants", ants] if ants else [])],
        "lesions": [data],
        "methods": [data],
        "stages": [],
        "array_operations": [],
        "scaling": [],
        "tenfold": [],
        "solver": ["--full"],
        "seeding": [],
        "photos": [data / "bsds"],
        "features": ["--outex", data / "outex"],
        "microscopy": [data / "kinds", "--only", "speed"],
        "body_ct": [data / "kinds" / "ct"],
        "strokes": [data / "kinds" / name for name in ("ultrasound", "dermoscopy", "photos")],
        "formats": [],
        "report": [data],
        "batch": [scratch, "--rerun", "10000"],
        "blockwise": [scratch, "--size", "1024"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--ants", metavar="PYTHON", help="an interpreter that has antspyx")
    parser.add_argument("--only", nargs="+", choices=list(scripts(Path(), None, None)))
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, words in scripts(flags.data, flags.ants, scratch).items():
            if not flags.only or name in flags.only:
                print(f"\n## {name}\n", flush=True)
                script = Path(__file__).with_name(f"{name}.py")
                subprocess.run([sys.executable, script, *words], check=True)


if __name__ == "__main__":
    main()
