"""The mathematics of tidegauge: arrays in, values out, with no I/O and no clock."""

from detectors.sequential.ddm import DDM
from detectors.sequential.page_hinkley import PageHinkley

__all__ = ["DDM", "PageHinkley"]
