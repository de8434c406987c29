"""Names that a package offers but imports only on first use, since imports dominate start-up."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def exports(package: str, **modules: str) -> tuple[list[str], Callable[[str], Any]]:
    """Return a package's `__all__` and `__getattr__`, from `module="name name ..."`.

    A module outside the package is given by its full name.
    """
    homes = {name: module for module, names in modules.items() for name in names.split()}

    def load(name: str) -> Any:
        if name not in homes:
            if name.isidentifier() and find_spec(f"{package}.{name}"):  # As in `segfcm.batch.run`.
                return import_module(f"{package}.{name}")
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home = homes[name]
        return getattr(import_module(home if "." in home else f"{package}.{home}"), name)

    return sorted(homes), load
