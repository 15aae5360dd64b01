"""Removes what supervisors that were killed have left. `tests/lab/stop` runs this last."""

from . import cgroups, loop_devices, places


def main(lab):
    for cgroup in cgroups.mount(lab).glob(f"{cgroups.prefix(lab)}*"):
        cgroups.remove(cgroup)
    for record in (lab / places.LOOP_DEVICES).glob("*"):
        loop_devices.remove(record)
        record.unlink(missing_ok=True)
