"""`python -m harness.config.json_schema` prints the session file's JSON Schema."""

import json
from typing import Any

from harness.config.session import Session

TEXT = {"type": ["string", "number", "boolean"]}


def session_schema() -> dict[str, Any]:
    """The schema of a session as an editor reads it, which takes the label `010` for a number."""
    schema = Session.model_json_schema()
    definitions = schema["$defs"]
    definitions["ClipsSpec"] = {"anyOf": [{"type": "string"}, definitions["ClipsSpec"]]}
    definitions["AttackSpec"]["properties"]["label"] |= TEXT
    definitions["ModelSpec"]["properties"]["labels"]["anyOf"][0]["items"] = TEXT
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


if __name__ == "__main__":
    print(json.dumps(session_schema(), indent=1))
