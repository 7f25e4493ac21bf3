"""The context of the docs page. Swagger UI would need inline styles, which the site's policy forbids."""

import json
from typing import Any

Json = dict[str, Any]


def build_context(document: Json) -> Json:
    """Return the operations of an OpenAPI document by tag, and the types of their responses."""
    schemas = document["components"]["schemas"]
    sections: dict[str, list[Json]] = {}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            description = _describe_operation(operation, schemas) | {"method": method.upper(), "path": path}
            sections.setdefault(operation["tags"][0], []).append(description)
    types = {
        name: _list_properties(schema)
        for name, schema in sorted(schemas.items())
        if "properties" in schema and not name.endswith(("Input", "Query"))
    }
    return {"sections": sections.items(), "types": types.items(), "version": document["info"]["version"]}


def _describe_operation(operation: Json, schemas: Json) -> Json:
    parameters = [
        _describe_property(item["name"], item["schema"], is_required=item["required"])
        | {"source": item["in"]}
        for item in operation["parameters"]
        if item["name"] != "study"
    ]
    for content_type, content in operation.get("requestBody", {}).get("content", {}).items():
        schema = schemas.get(_get_type_name(content["schema"]), content["schema"])
        source = "JSON" if content_type == "application/json" else "multipart"
        parameters += [row | {"source": source} for row in _list_properties(schema)]
    responses = [
        (status, _get_type_name(response["content"].get("application/json", {}).get("schema", {})))
        for status, response in operation["responses"].items()
        if status < 300
    ]
    return operation | {"role": operation["x-role"], "parameters": parameters, "responses": responses}


def _list_properties(schema: Json) -> list[Json]:
    required_names = schema.get("required", ())
    return [
        _describe_property(name, item, is_required=name in required_names)
        for name, item in schema["properties"].items()
    ]


def _describe_property(name: str, schema: Json, *, is_required: bool) -> Json:
    default = schema.get("default")
    return {
        "name": name,
        "type": _format_type(schema),
        "is_required": is_required,
        "default": json.dumps(default) if default else "",
        "description": schema.get("description", ""),
    }


def _get_type_name(schema: Json) -> str:
    return str(schema.get("$ref", "").rpartition("/")[2])


def _format_type(schema: Json) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_format_type, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(filter(None, schema["enum"]))
    if "items" in schema:
        return f"list of {_format_type(schema['items'])}"
    return (
        "file" if schema.get("format") == "binary" else _get_type_name(schema) or schema.get("type", "JSON")
    )
