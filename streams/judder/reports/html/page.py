"""Rendering of HTML pages from templates. Values are escaped, so names cannot inject markup."""

from functools import cache
from pathlib import Path

import jinja2

from judder import __version__
from judder.errors import InputError
from judder.records.display_units import METRIC_UNITS, DisplayUnits
from judder.records.result_text import convert_evidence, convert_reason
from judder.reports.formatting import format_datetime
from judder.reports.html.chart_units import convert_chart
from judder.reports.html.charts import HEIGHT, WIDTH


def write_page(path: Path | str, template: str, **context: object) -> None:
    """Render `templates/<template>` with `context`, and write it to `path`.

    The template extends `page.html`, so `context` must include a `title`.
    """
    page = _build_environment().get_template(template).render(context)
    try:
        Path(path).write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"cannot write the report {path}: {error.strerror}") from None


def _format_quantity(
    value: float | None, unit: str = "", units: DisplayUnits = METRIC_UNITS
) -> str:
    if value is None:
        return "–"
    label = units.get_label(unit) if units.system == "us" else unit
    return f"{units.format_value(value, unit, with_unit=False)}\u00a0{label}".rstrip()


@cache
def _build_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "convert_chart": convert_chart,
        "convert_evidence": convert_evidence,
        "convert_reason": convert_reason,
        "format_quantity": _format_quantity,
        "format_datetime": format_datetime,
    }
    environment.globals |= {"WIDTH": WIDTH, "HEIGHT": HEIGHT, "version": __version__}
    return environment
