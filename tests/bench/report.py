"""What the benchmark has found, beside its targets."""

import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.bench import timing

MIB = 1 << 20
RATIOS = (
    ("pair", "pair-kind", 1 / 2),
    ("ha", "ha-kind", 2 / 5),
    ("wide", "wide-kind", 2 / 3),
    ("unchanged", "pair", 1 / 8),
    ("clone", "second", 1),
    ("warm", "baseline", 1 / 3),
    ("cold", "baseline", None),
    ("warm", "floor", 1.25),
    ("noop", "warm", 1 / 20),
    ("restore", "warm", 1 / 20),
    ("resume", "warm", 1 / 20),
    ("cleanup", "warm", 1 / 20),
)


@dataclass
class Figures:
    """`phases` and `owners` have each command's costs. `others` has a title, a value and its target."""

    seconds: dict = field(default_factory=dict)
    phases: dict = field(default_factory=dict)
    owners: dict = field(default_factory=dict)
    others: list = field(default_factory=list)

    @contextmanager
    def timing(self, name):
        print(f"{name}...", file=sys.stderr, flush=True)
        started = time.monotonic()
        yield
        self.seconds[name] = round(time.monotonic() - started, 1)
        print(f"{name}: {self.seconds[name]} s", file=sys.stderr, flush=True)

    def add(self, name, timings, *, own_process=False):
        """Record the median of a command's runs."""
        middle = timing.median(timings)
        self.seconds[name] = round(middle.total.wall, 1)
        self.phases[name] = {"all": middle.total, **middle.phases}
        self.owners[name] = middle.owners
        if own_process:
            self.note(f"{name}: the process's peak memory, MiB", middle.peak / MIB, 200)
        print(f"{name}: {', '.join(f'{t.total.wall:.1f}' for t in timings)} s", file=sys.stderr, flush=True)

    def note(self, title, value, most=None):
        self.others.append((title, value, most))


def table(figures):
    seconds = figures.seconds
    rows = [(f"{name}, s", value, None) for name, value in seconds.items()]
    rows += [(f"{a} / {b}", seconds[a] / seconds[b], most) for a, b, most in RATIOS if {a, b} <= set(seconds)]
    lines = [_line(*row) for row in (*rows, *figures.others)]
    if figures.phases:
        lines.append("Each phase's wall time, and in brackets the CPU time of the whole machine, in seconds:")
    for name, phases in figures.phases.items():
        costs = (f"{phase} {cost.wall:.1f} ({cost.cpu:.1f})" for phase, cost in phases.items())
        lines.append(f"{name}: {', '.join(costs)}")
    if figures.owners:
        lines.append("Whose work the CPU time is, in seconds:")
    for name, owners in figures.owners.items():
        lines.append(f"{name}: {', '.join(f'{owner} {cpu:.1f}' for owner, cpu in owners.items() if cpu)}")
    return "\n".join(lines)


def _line(title, value, most):
    verdict = "" if most is None else f"  {'met' if value <= most else 'MISSED'}: at most {most:.3g}"
    return f"{title:<44}{value:>9.4g}{verdict}"
