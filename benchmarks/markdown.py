"""Tables for the benchmarks' reports."""

import statistics
from collections.abc import Iterable, Sequence


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in (header, ["---"] * len(header), *rows)]
    return "\n".join([f"### {title}", "", *lines, ""])


def spread(values: Sequence[float], style: str) -> str:
    """The median, then the lowest and highest if there are several."""
    if not values:
        return ""
    extremes = f" ({min(values):{style}}-{max(values):{style}})" if len(values) > 1 else ""
    return f"{statistics.median(values):{style}}{extremes}"
