"""The links in a run's description, which lead to the report and back to the table of winners.

Addresses start at `#`, so they hold on whichever host and port MLflow is served.
"""

import re
from collections.abc import Mapping

DESCRIPTION_TAG = "mlflow.note.content"
LINKS_FILE = "report.md"
"""A winner's artifact that has the same links, for a user who looks for the report there."""

_LAYOUT = "workflowType=machine_learning"
"""Without this in its address, a page has MLflow's layout for generative AI."""
_REPORT = "The study's report, tables and figures"
_OUR_LINKS = re.compile(rf"\[{_REPORT}\]\(\S*\)( · \[(\\.|[^\\\]])*\]\(#\S*\))*")


def view_path(experiment: object, view: str) -> str:
    """The address of a saved view."""
    return f"#/experiments/{experiment}/runs?{_LAYOUT}&viewStateShareKey={view}"


def run_path(experiment: str, run: str, page: str = "") -> str:
    """The address of a run, or of one of its pages, such as `/artifacts`."""
    return f"#/experiments/{experiment}/runs/{run}{page}?{_LAYOUT}"


def links_text(report: str, others: Mapping[str, str]) -> str:
    """A line of Markdown: the link to the report's address, then `others` by their text."""
    plain = {re.sub(r"([\\`*_\[\]<>&~])", r"\\\1", text): path for text, path in others.items()}
    return " · ".join(f"[{text}]({path})" for text, path in ({_REPORT: report} | plain).items())


def with_links(description: str, links: str) -> str:
    """A description with our links brought up to date. What a user has written in it stays."""
    return _OUR_LINKS.sub(lambda _: links, description) or links
