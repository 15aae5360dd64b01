"""Times a command that prints the product's progress, phase by phase."""

import os
import re
import statistics
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.bench import profile

PHASE = re.compile(r"^\[[ \d]+:\d\d\] \S+: ([a-z-]+)( \(.*\))?$")
# Python's start, and all else that comes before the first phase.
START = "start"


@dataclass(frozen=True)
class Cost:
    """In seconds. `cpu` is that of the whole machine, as the nodes are no children of the command."""

    wall: float = 0.0
    cpu: float = 0.0


@dataclass(frozen=True)
class Timing:
    """`peak` is the most memory that the command's own process has held, in bytes.

    `owners` has the CPU time again, by whose work it was.
    """

    total: Cost
    phases: dict
    peak: int
    owners: dict


def measure(*command, **options):
    before = profile.so_far(_now().cpu)
    marks, peak, output = [(START, _now())], 0, []
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), text=True, **streams, **options) as process:
        for line in process.stderr:
            output.append(line)
            if phase := PHASE.match(line):
                marks.append((phase[1], _now()))
            with suppress(OSError, TypeError):
                peak = kib(Path(f"/proc/{process.pid}/status").read_text(), "VmHWM")
    assert process.returncode == 0, "".join(output)
    end, phases = _now(), {}
    for (name, began), (_, ended) in zip(marks, [*marks[1:], (None, end)], strict=True):
        earlier = phases.get(name, Cost())
        phases[name] = Cost(earlier.wall + ended.wall - began.wall, earlier.cpu + ended.cpu - began.cpu)
    owners = {name: seconds - before[name] for name, seconds in profile.so_far(end.cpu).items()}
    return Timing(Cost(end.wall - marks[0][1].wall, end.cpu - marks[0][1].cpu), phases, peak, owners)


def median(timings):
    """Each figure is the median of its own, so the phases need not add up to the total."""

    def of(costs):
        return Cost(statistics.median(c.wall for c in costs), statistics.median(c.cpu for c in costs))

    names = dict.fromkeys(name for timing in timings for name in timing.phases)
    phases = {name: of([timing.phases.get(name, Cost()) for timing in timings]) for name in names}
    owners = {name: statistics.median(t.owners[name] for t in timings) for name in timings[0].owners}
    return Timing(of([t.total for t in timings]), phases, max(t.peak for t in timings), owners)


def kib(text, key):
    """The bytes in a line of /proc such as `MemTotal: 4 kB`."""
    return int(re.search(rf"{key}:\s+(\d+) kB", text)[1]) << 10


def _now():
    user, nice, system, _, _, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return Cost(time.monotonic(), (user + nice + system + hard + soft) / os.sysconf("SC_CLK_TCK"))
