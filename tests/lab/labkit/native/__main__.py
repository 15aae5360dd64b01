"""Usage: ROLE LAB [ARGUMENT...], where the role is the name of a module."""

import importlib
import sys
from pathlib import Path

role, lab, *arguments = sys.argv[1:]
importlib.import_module(f"{__package__}.{role}").main(Path(lab), *arguments)
