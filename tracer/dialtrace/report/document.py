"""A report for a ticket, in either of its forms."""

from dialtrace.cluster.model import Cluster
from dialtrace.report.contents import ReportContents
from dialtrace.report.snapshot import Snapshot


def as_document(form: str, snapshot: Snapshot, cluster: Cluster) -> str:
    """`form` is "html" or "markdown". A snapshot with only a diagnosis gives a report with no traffic."""
    if form == "html":
        from dialtrace.report.html import as_html

        return as_html(ReportContents(snapshot, cluster))
    from dialtrace.report.markdown import as_markdown

    return as_markdown(ReportContents(snapshot, cluster))
