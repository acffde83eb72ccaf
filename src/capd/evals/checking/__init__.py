"""`capd check`: an environment's faults, found by playing it."""

from capd.evals.checking.checker import check
from capd.evals.checking.findings import Finding, Report

__all__ = ["Finding", "Report", "check"]
