"""The OpenAPI description of the API. FastAPI lists the routes, and msgspec the schemas."""

from typing import Any, TypedDict

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from judder.console import schemas

_REFERENCE_TEMPLATE = "#/components/schemas/{name}"
_ERROR_DESCRIPTIONS = {
    400: "The request is invalid. `error` has the cause.",
    401: "The token or login is missing or invalid.",
    403: "The caller's role may not use this operation.",
    503: "Kafka or InfluxDB is down. Retry later.",
}


class RouteDescription(TypedDict):
    """The keyword arguments that describe a route in its FastAPI decorator."""

    name: str
    responses: dict[int | str, dict[str, Any]]
    openapi_extra: dict[str, Any] | None


def describe_route(name: str, response: object, request: object = None) -> RouteDescription:
    """Describe a route by the types of its ``response`` body and its ``request`` body.

    ``name`` is part of the operation id, on which generated clients depend, so it must not change.
    """
    responses: dict[int | str, dict[str, Any]] = {200: _describe_body(response)}
    for status_code, description in _ERROR_DESCRIPTIONS.items():
        responses[status_code] = {"description": description} | _describe_body(schemas.Failure)
    extra = {"requestBody": {"required": True} | _describe_body(request)} if request else None
    return {"name": name, "responses": responses, "openapi_extra": extra}


def build_openapi_document(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=app.version, routes=app.routes)
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)  # an invalid parameter gives 400 instead
    schema_types = [
        value
        for value in vars(schemas).values()
        if isinstance(value, msgspec.StructMeta) and value.__module__ == schemas.__name__
    ]
    _, components = msgspec.json.schema_components(schema_types, ref_template=_REFERENCE_TEMPLATE)
    document["components"]["schemas"] = components
    return document


def _describe_body(body_type: object) -> dict[str, Any]:
    (schema,), _ = msgspec.json.schema_components([body_type], ref_template=_REFERENCE_TEMPLATE)
    return {"content": {"application/json": {"schema": schema}}}
