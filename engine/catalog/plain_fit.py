"""Passes the usual value of the usual schema, at a tenth of a full validator's cost."""

from __future__ import annotations

from typing import Any

_TYPES: dict[type, tuple[str, ...]] = {
    dict: ("object",),
    list: ("array",),
    str: ("string",),
    int: ("integer", "number"),
    float: ("number",),
    bool: ("boolean",),
    type(None): ("null",),
}
_SAYS_NOTHING = frozenset(
    {"description", "title", "default", "format", "examples", "deprecated", "$comment", "$defs", "definitions"}
)
_SIZED = {"minLength": str, "maxLength": str, "minItems": list, "maxItems": list}


def plainly_fits(schema: Any, value: Any) -> bool:
    """True only if the value fits in every draft from 4 on. False says nothing: any unknown keyword gives it."""
    if type(schema) is not dict or (kind := type(value)) not in _TYPES:
        return schema is True
    for keyword, rule in schema.items():
        if keyword in _SAYS_NOTHING:
            continue
        if keyword == "type":
            fits = rule in _TYPES[kind] or (type(rule) is list and any(name in rule for name in _TYPES[kind]))
        elif keyword == "properties" and type(rule) is dict:
            fits = kind is not dict or all(plainly_fits(rule.get(name, True), item) for name, item in value.items())
        elif keyword == "required" and type(rule) is list:
            fits = kind is not dict or all(type(name) is str and name in value for name in rule)
        elif keyword == "additionalProperties" and type(known := schema.get("properties", {})) is dict:
            fits = kind is not dict or all(plainly_fits(rule, value[name]) for name in value if name not in known)
        elif keyword == "items":
            fits = kind is not list or all(plainly_fits(rule, item) for item in value)
        elif keyword == "anyOf" and type(rule) is list:
            fits = any(plainly_fits(option, value) for option in rule)
        elif keyword == "enum" and type(rule) is list:
            fits = kind is str and value in rule
        elif keyword in ("minimum", "maximum") and type(rule) in (int, float):
            fits = kind not in (int, float) or (value >= rule if keyword == "minimum" else value <= rule)
        elif keyword in _SIZED and type(rule) is int:
            fits = kind is not _SIZED[keyword] or (len(value) >= rule if "min" in keyword else len(value) <= rule)
        else:
            return False
        if not fits:
            return False
    return True
