"""A copy of the programs behind native nodes, so that the nodes outlive the checkout that started them."""

import compileall
import shutil

from ..layout import SOURCE

PACKAGE = SOURCE / "native"
INPUTS = tuple(sorted(path for path in PACKAGE.rglob("*") if path.is_file() and path.suffix != ".pyc"))


def build(out, work):
    shutil.copytree(PACKAGE, out / "native", ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(out / "native", maxlevels=0, quiet=1)
    (out / "main.py").write_text(
        "import os, runpy, sys\n"
        "sys.path.insert(0, os.path.dirname(__file__))\n"
        "runpy.run_module('native', run_name='__main__')\n"
    )
