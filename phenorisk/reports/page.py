"""The report as one HTML page that needs no network and runs no script."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from phenorisk.reports import disclosure, plots
from phenorisk.reports.content import Report
from phenorisk.scoring.validation import calibration_check, verdict
from phenorisk.scoring.validation.design import YEAR_DAYS
from phenorisk.scoring.validation.findings import SMALLEST_COUNT, Curve, Estimate, Verdict

# A run of every phenotype lists every verdict, but only this many get a section.
MOST_SECTIONS = 25
_YES_OR_NO = {"true": "yes", "false": "no"}


def render(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader("phenorisk.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "people": disclosure.shown,
        "interval": _interval,
        "p_value": _p_value,
        "label": _label,
        "at_risk": _at_risk,
        "svg_url": lambda svg: f"data:image/svg+xml;base64,{b64encode(svg).decode()}",
    }
    environment.globals |= {
        "report": report,
        "plots": plots,
        "disclosure": disclosure,
        "rules": verdict,
        "calibration_rules": calibration_check,
        "smallest": SMALLEST_COUNT,
        "year_days": YEAR_DAYS,
    }
    order = {name: place for place, name in enumerate(map(str, Verdict))}
    sections = sorted(
        report.sections,
        key=lambda s: (order[s.verdict], -(s.findings.overall("auc_gain").value or 0)),
    )
    detailed = sections[:MOST_SECTIONS]
    return environment.get_template("report.html").render(sections=sections, detailed=detailed)


def _interval(estimate: Estimate, style: str = ".3f") -> str:
    if estimate.value is None:
        return "\N{EN DASH}"
    if estimate.low is None:
        return f"{estimate.value:{style}}"
    return f"{estimate.value:{style}} ({estimate.low:{style}}\N{NO-BREAK SPACE}to {estimate.high:{style}})"


def _p_value(estimate: Estimate) -> str:
    return f"= {estimate.value:.3f}" if (estimate.value or 0) >= 0.001 else "< 0.001"


def _label(subgroup: str) -> str:
    kind, _, value = subgroup.replace("_", " ").partition("=")
    return f"{kind.capitalize()}: {_YES_OR_NO.get(value, value)}"


def _at_risk(curve: Curve, year: int) -> str:
    point = int(curve.day.searchsorted(int(year * YEAR_DAYS)))
    return disclosure.shown(curve.at_risk[point] if point < len(curve.day) else 0)
