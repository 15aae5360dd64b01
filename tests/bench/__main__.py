"""The benchmark. It prints a table, and writes the clusters' times to bench.json."""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

from tests.bench import baseline, clusters, commands, native, report

PARTS = {
    "commands": commands.measure,
    **{shape: partial(native.measure, shape) for shape in native.SHAPES},
    "clone": native.measure_clone,
    "baseline": baseline.measure,
    "cold": clusters.cold,
    "warm": clusters.warm,
    "smallest": clusters.smallest,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    chosen = parser.parse_args().parts or PARTS
    if unknown := [part for part in chosen if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]}")
    figures = report.Figures()
    try:
        for part in chosen:
            with tempfile.TemporaryDirectory(prefix="bench-") as folder:
                PARTS[part](Path(folder), figures)
    finally:
        print(report.table(figures))
        if figures.seconds:
            Path("bench.json").write_text(json.dumps(figures.seconds, indent=2) + "\n")


main()
