"""The study file's JSON Schema, for editors: pydantic's, widened by the short forms."""

from typing import Any

from oodsweep.core.calibration import ENSEMBLE
from oodsweep.core.detectors import DETECTORS
from oodsweep.sweeps.config.study import METHOD_NAMES, Study

_CHOICES = {"methods": METHOD_NAMES, "detectors": [*DETECTORS, ENSEMBLE]}


def study_schema() -> dict[str, Any]:
    schema = Study.model_json_schema()
    parts = schema["$defs"]
    schema["required"].remove("name")  # The file's name stands in.
    for part in (schema, parts["Model"]):
        for key, names in _CHOICES.items():
            field = part["properties"][key]
            field.get("anyOf", [field])[0]["items"] = {"enum": names}
    parts["DataSpec"]["properties"]["labels"]["anyOf"].append({"type": "array"})
    for name in ("Model", "DataSpec"):
        parts[name] = {"anyOf": [{"type": "string"}, parts[name]]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | _widened(schema)


def _widened(node: Any) -> Any:
    """One value may stand for a list of one, and a number for its digits."""
    if isinstance(node, list):
        return [_widened(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: value if key == "default" else _widened(value) for key, value in node.items()}
    if node.get("type") == "string" and "enum" not in node:
        return node | {"type": ["string", "number"]}
    if node.get("type") == "array" and "items" in node:
        notes = {key: node.pop(key) for key in ("title", "description", "default") if key in node}
        return notes | {"anyOf": [node, node["items"]]}
    return node
