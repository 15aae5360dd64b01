"""libvirt's block copy, for a disk that a native node has mounted.

QEMU mirrors no disk that FUSE exports, as the export could resize it. So libvirt's job runs between two empty
devices, and the real copy is made when libvirt ends that job.
"""

import time
import uuid


class Copies:
    def __init__(self, monitor):
        self._monitor, self._jobs, self._empty = monitor, {}, {}

    def __contains__(self, job):
        return job in self._jobs

    def divert(self, arguments):
        """Change the arguments of `blockdev-mirror`."""
        self._jobs[arguments["job-id"]] = {key: arguments[key] for key in ("device", "target", "sync")}
        for key in ("device", "target"):
            arguments[key] = f"empty-{uuid.uuid4().hex[:12]}"
            self._monitor.execute(
                "blockdev-add", driver="null-co", size=1 << 16, **{"node-name": arguments[key]}
            )
        arguments["sync"] = "full"
        self._empty[arguments["job-id"]] = arguments["device"], arguments["target"]

    def forget(self, job):
        """QEMU takes no snapshot while it has a device that cannot hold one."""
        self._jobs.pop(job, None)
        for name in self._empty.pop(job, ()):
            self._monitor.execute("blockdev-del", **{"node-name": name})

    def make(self, job):
        own = f"lab-{job}"
        self._monitor.execute(
            "blockdev-backup", **self._jobs.pop(job), **{"job-id": own, "auto-dismiss": False}
        )
        while (found := self._status(own))["status"] != "concluded":
            time.sleep(0.02)
        self._monitor.execute("job-dismiss", id=own)
        if "error" in found:
            raise OSError(found["error"])

    def _status(self, job):
        return next(each for each in self._monitor.execute("query-jobs") if each["id"] == job)
