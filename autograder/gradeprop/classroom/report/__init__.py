"""report.html, and the counts behind it."""

from gradeprop.classroom.report.html import report_html
from gradeprop.classroom.report.summary import Summary

__all__ = ["Summary", "report_html"]
