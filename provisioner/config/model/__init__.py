"""The cluster file's keys, as frozen pydantic models, and the rules that span several keys."""
