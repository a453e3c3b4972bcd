"""River's models, loaded without the packages around them.

`river.drift` and `river.anomaly` import all their models, and with them `scipy.stats`. That takes
over a second, in the middle of a commit, while every writer and the gate wait.
"""

from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any


@cache
def river_model(package: str, module: str, name: str) -> Any:
    """The class that River has as `river.PACKAGE.NAME`, from the module that defines it."""
    import river

    path = Path(river.__path__[0], package, f"{module}.py")
    spec = spec_from_file_location(f"river.{package}.{module}", path)
    if spec is None or spec.loader is None:
        raise ImportError(f"cannot load {path}")
    spec.loader.exec_module(loaded := module_from_spec(spec))
    return getattr(loaded, name)
