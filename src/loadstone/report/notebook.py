"""How an analysis shows itself in a notebook: plain HTML, with no script."""

from loadstone.report.figures.factors import variance_shares
from loadstone.report.templating import fill
from loadstone.results import Results

_MOST_FACTORS, _MOST_FINDINGS = 25, 10


def summary_html(results: Results) -> str:
    """Return the verdict, the table of factors and the warnings."""
    shares, qualifier = variance_shares(results)
    return fill(
        "notebook.html",
        results=results,
        shares=shares,
        qualifier=qualifier,
        most_factors=_MOST_FACTORS,
        most_findings=_MOST_FINDINGS,
    )
