"""What energy resolution a calorimeter gives, and how far to trust that number."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from calolab.errors import CalolabError, InputError

if TYPE_CHECKING:
    from calolab.detector.equivalence import equivalent_thickness
    from calolab.study.checking import check
    from calolab.study.doctor import doctor
    from calolab.study.imports import import_files
    from calolab.study.info import info
    from calolab.study.models import export, load_model, predict, train
    from calolab.study.reading import init
    from calolab.study.run import run
    from calolab.study.samples import export_hits, load, show
    from calolab.study.simulating import replay, simulate
    from calolab.study.table import fit

__all__ = [
    "CalolabError",
    "InputError",
    "check",
    "doctor",
    "equivalent_thickness",
    "export",
    "export_hits",
    "fit",
    "import_files",
    "info",
    "init",
    "load",
    "load_model",
    "predict",
    "replay",
    "run",
    "show",
    "simulate",
    "train",
]

# Imported on first use, so that `calolab --help` loads no numerical library.
_MODULES = {
    "check": "study.checking",
    "doctor": "study.doctor",
    "equivalent_thickness": "detector.equivalence",
    "fit": "study.table",
    "import_files": "study.imports",
    "info": "study.info",
    "init": "study.reading",
    "run": "study.run",
    **dict.fromkeys(("export", "load_model", "predict", "train"), "study.models"),
    **dict.fromkeys(("export_hits", "load", "show"), "study.samples"),
    **dict.fromkeys(("replay", "simulate"), "study.simulating"),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _MODULES:
        raise AttributeError(f"module 'calolab' has no attribute '{name}'")
    return getattr(import_module(f"calolab.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
