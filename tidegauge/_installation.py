"""tidegauge installs three packages with everyday names, which a user's own modules can hide."""

import sys
from importlib.util import find_spec
from pathlib import Path


def check_installation() -> None:
    """Raises `ImportError`, naming the file that is in the way. It imports none of the three."""
    for name in ("monitor", "detectors", "sinks"):
        if name in sys.modules:
            found = getattr(sys.modules[name], "__file__", None)
        else:
            found = spec.origin if (spec := find_spec(name)) else None
        ours = Path(__file__).resolve().parent.parent / name / "__init__.py"
        if found is not None and Path(found).resolve() != ours:
            place = Path(found).parent if Path(found).stem == "__init__" else found
            raise ImportError(
                f"{place} hides tidegauge's own package `{name}`, which Python would otherwise import. "
                "Rename it, and restart Python.",
                name=name,
                path=found,
            )
