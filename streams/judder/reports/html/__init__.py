"""HTML reports. Each is one self-contained file, without scripts or network requests."""

from judder.reports.html.report import HtmlReport

__all__ = ["HtmlReport"]
