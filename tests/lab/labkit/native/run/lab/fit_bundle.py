"""Usage: fit_bundle.py BUNDLE RUNC-ARGUMENT...

Takes out of a container's configuration what a native node cannot give, and keeps a privileged container
from the machine's kernel settings.
"""

import json
import re
import sys
from pathlib import Path

PROXY_FOLDER = "/var/lib/kube-proxy"
MACHINE_WIDE = [
    *("/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs"),
    *(str(folder) for folder in Path("/proc/sys").iterdir() if folder.name != "net"),
]


def leave_conntrack_alone(config, bundle):
    """kube-proxy would resize the whole machine's table of connections."""
    for source in [Path(each["source"]) for each in config["mounts"] if each["destination"] == PROXY_FOLDER]:
        copy = bundle / "kube-proxy.conf"
        copy.write_text(re.sub(r"maxPerCore: .*", "maxPerCore: 0", (source / "config.conf").read_text()))
        mount = {
            "destination": f"/{copy.name}",
            "type": "bind",
            "source": str(copy),
            "options": ["bind", "ro"],
        }
        config["mounts"].append(mount)
        config["process"]["args"].append(f"--config=/{copy.name}")


def main(bundle, *arguments):
    file = Path(bundle, "config.json")
    config = json.loads(file.read_text())
    linux = config["linux"]
    config["process"].pop("oomScoreAdj", None)
    linux["resources"] = {"devices": linux.get("resources", {}).get("devices")}
    if "--systemd-cgroup" in arguments:
        # Without its cgroups for each class of service, the kubelet names no slice.
        linux["cgroupsPath"] = f"kubepods.slice:cri-containerd:{arguments[-1]}"
    linux["readonlyPaths"] = linux.get("readonlyPaths") or MACHINE_WIDE
    for mount in config["mounts"]:
        if mount["type"] == "sysfs":
            mount["options"] = ["nosuid", "noexec", "nodev", "ro"]
    leave_conntrack_alone(config, Path(bundle))
    file.write_text(json.dumps(config))


if __name__ == "__main__":
    main(*sys.argv[1:])
