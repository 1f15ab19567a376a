"""The views and metrics of the built-in analyses."""

from pkgutil import iter_modules

MODULES = tuple(f"{__name__}.{module.name}" for module in iter_modules(__path__))
