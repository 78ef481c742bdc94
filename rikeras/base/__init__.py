"""What every other package uses: checks of arguments, options, whole files and progress."""

import importlib
from collections.abc import Callable
from typing import Any

__version__ = "0.1.0"


def on_first_use(package: str, **modules: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each name from its module only when it is used."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return find


def members(package: str, *names: str) -> dict[str, Any]:
    """A table of classes. That of "gao_ji" is `GaoJi`, in the package's gao_ji.py."""
    modules = {name: importlib.import_module(f"{package}.{name}") for name in names}
    return {name: getattr(each, name.title().replace("_", "")) for name, each in modules.items()}
