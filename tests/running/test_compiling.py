import subprocess
import sys

UNCOMPILED = """
import importlib, pkgutil, numba, segfcm
from segfcm import cli
assert cli.main(["compile"]) == 0
for found in pkgutil.walk_packages(segfcm.__path__, "segfcm."):
    if not found.name.startswith(("segfcm.plugin", "segfcm.kernels.cuda")):
        for name, value in vars(importlib.import_module(found.name)).items():
            jitted = isinstance(value, numba.core.dispatcher.Dispatcher)
            if jitted and value.targetoptions.get("nogil") and not value.signatures:
                print(found.name, name)
"""


def test_the_command_compiles_every_kernel():
    """If this fails, add a run that calls the kernel to `compiling._runs`."""
    done = subprocess.run([sys.executable, "-c", UNCOMPILED], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "Every kernel is compiled.\n"), done.stderr
