"""The session file and its JSON Schema."""
