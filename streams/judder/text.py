"""Pluralization, capitalization and numbers for messages, tables and pages."""


def format_count(count: int, noun: str) -> str:
    """Format a count and a regular noun, such as ``1 record`` or ``1,200 records``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def capitalize_first(text: str) -> str:
    """Capitalize the first character. Unlike ``str.capitalize``, leave the others unchanged."""
    return text[:1].upper() + text[1:]


def format_number(value: float) -> str:
    """Format at least three significant digits, without an exponent from 10⁻⁴ to 10⁷."""
    text = f"{value:,.0f}" if 999.5 <= abs(value) < 1e7 else f"{value:.3g}"
    return text.replace("-", "−")
