"""Rewording the errors of FastAPI's and msgspec's validation as sentences that name the input."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import msgspec

_MAX_SHOWN_LENGTH = 60
# By pydantic's error type. The fields are those of the error's `ctx`.
_REQUIREMENTS = {
    "int_parsing": "a whole number",
    "float_parsing": "a number",
    "finite_number": "a finite number",
    "bool_parsing": "true or false",
    "greater_than": "more than {gt:,.10g}",
    "greater_than_equal": "at least {ge:,.10g}",
    "less_than": "less than {lt:,.10g}",
    "less_than_equal": "at most {le:,.10g}",
    "literal_error": "{expected}",
}


def describe_parameter_error(error: Mapping[str, Any]) -> str:
    """Describe one item of ``RequestValidationError.errors()``."""
    name = error["loc"][-1]
    if error["type"] == "missing":
        return f"The request lacks the parameter `{name}`."
    value = str(error["input"])[:_MAX_SHOWN_LENGTH]
    if requirement := _REQUIREMENTS.get(error["type"]):
        requirement = requirement.format_map(error.get("ctx", {}))
        return f"The parameter `{name}` must be {requirement}, got {value!r}."
    return f"The parameter `{name}` cannot be {value!r}."


def describe_body_error(
    error: msgspec.ValidationError, body: Mapping[str, object], schema: type[msgspec.Struct]
) -> str:
    """Describe why ``body`` does not fit ``schema``, whose fields are text or literals."""
    fields = {field.name: field for field in msgspec.structs.fields(schema)}
    if unknown_key := next((key for key in body if key not in fields), None):
        unknown_key = unknown_key[:_MAX_SHOWN_LENGTH]
        names = get_close_matches(unknown_key, fields, 1) or fields
        return f"the key `{unknown_key}` is unknown. Use `{'`, `'.join(names)}`."
    if missing := [name for name, field in fields.items() if field.required and name not in body]:
        return f"the key `{missing[0]}` is required"
    if match := re.search(r"at `\$\.(\w+)`$", str(error)):
        name = match[1]
        field_type = msgspec.inspect.type_info(fields[name].type)
        requirement = "text"
        if isinstance(field_type, msgspec.inspect.LiteralType):
            requirement = f"one of {', '.join(map(str, field_type.values))}"
        value = msgspec.json.encode(body[name]).decode()[:_MAX_SHOWN_LENGTH]
        return f"`{name}` must be {requirement}, got {value}"
    return f"the body is malformed: {str(error)[:200]}"
