"""From labelled data to checked results. `pipeline.py` lists the steps."""

from loadstone.analysis.pipeline import analyze
from loadstone.analysis.result import Analysis, load

__all__ = ["Analysis", "analyze", "load"]
