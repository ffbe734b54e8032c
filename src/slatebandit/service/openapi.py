"""The OpenAPI document, made from the same table and types that serve the requests."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from slatebandit.service.routes import Operation
from slatebandit.service.schema import NAME, Failure

_FAILURES = {
    "400": "The body is not JSON.",
    "401": "The token is missing or wrong.",
    "403": "The token is too weak, or the request came from another site or through a proxy.",
    "404": "There is no such bandit, or no such decision.",
    "408": "The body came too slowly.",
    "409": "The bandit exists with other settings, or there are too many bandits.",
    "410": "The decision's window has closed.",
    "413": "The body is too large.",
    "415": "The body was not sent as application/json.",
    "422": "A value is refused; nothing was changed.",
    "503": "The service is overloaded, or cannot store. Try again.",
}
_NAME = {
    "name": "name",
    "in": "path",
    "required": True,
    "schema": {"type": "string", "pattern": NAME},
}


def document(operations: Sequence[Operation]) -> dict[str, Any]:
    """Return the OpenAPI 3.1 document of these operations."""
    kinds = [Failure, *(kind for each in operations for kind in (each.body, each.answer) if kind)]
    schemas, components = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    content = {
        kind: {"application/json": {"schema": schema}}
        for kind, schema in zip(kinds, schemas, strict=True)
    }
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _entry(operation, content)
    return {
        "openapi": "3.1.0",
        "info": {"title": "slatebandit", "version": version("slatebandit")},
        "paths": paths,
        "security": [{"token": []}, {}],
        "components": {
            "schemas": components,
            "responses": {
                status: {"description": meaning, "content": content[Failure]}
                for status, meaning in _FAILURES.items()
            },
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _entry(operation: Operation, content: dict[type, Any]) -> dict[str, Any]:
    csv = {"text/csv": {"schema": {"type": "string"}}}
    done = {
        "description": "Done.",
        "content": content[operation.answer] if operation.answer else csv,
    }
    failures = {status: {"$ref": f"#/components/responses/{status}"} for status in _FAILURES}
    entry = {
        "operationId": operation.handler.__name__,
        "description": inspect.getdoc(operation.handler),
        "parameters": [_NAME] if "{name}" in operation.path else [],
        "responses": {"200": done, **failures},
    }
    if operation.body:
        required = any(field.required for field in msgspec.structs.fields(operation.body))
        entry["requestBody"] = {"required": required, "content": content[operation.body]}
    return entry
