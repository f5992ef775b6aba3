"""The HTML report: one file that needs no server and fetches nothing."""

from detval.reporting.api import make_report, write_classification_report, write_report
from detval.reporting.page import Page

__all__ = ["Page", "make_report", "write_classification_report", "write_report"]
