"""From a `Dataset` to a `Fit`. `steps.py` lists the steps."""

from loadstone.fitting.result import Fit, Method
from loadstone.fitting.steps import fit

__all__ = ["Fit", "Method", "fit"]
