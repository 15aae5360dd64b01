"""Reads and writes YAML, and points at the line of each fault."""
