"""Parsers for single values, such as sizes, names and address ranges."""
