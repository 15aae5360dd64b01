"""Starting a node's systemd in namespaces of its own, from where it cannot change the machine's kernel."""

import os
import shutil
import signal
import stat
import uuid
from pathlib import Path

from . import linux
from .linux import bind, call, libc, mount

# What the node finds in /run. Nothing of the lab's is on its disk, so an image baked here is a real one.
RUN = Path(__file__).with_name("run")
DEVICES = {"null": (1, 3), "zero": (1, 5), "full": (1, 7), "random": (1, 8), "urandom": (1, 9), "tty": (5, 0)}
# The kubelet sets these, or does not start.
KUBELET_SYSCTLS = (
    *("vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops"),
    *("kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes"),
)
MASKED_UNITS = ("systemd-remount-fs.service", "sys-kernel-debug.mount", "sys-kernel-tracing.mount")
DROPPED_CAPABILITIES = {
    "SYS_MODULE": 16,
    "SYS_RAWIO": 17,
    "SYS_TIME": 25,
    "AUDIT_CONTROL": 30,
    "MAC_ADMIN": 33,
    "SYSLOG": 34,
    "WAKE_ALARM": 35,
    "AUDIT_READ": 37,
}
NAMESPACES = linux.CLONE_NEWNS | linux.CLONE_NEWNET | linux.CLONE_NEWUTS | linux.CLONE_NEWIPC
SYS_PIVOT_ROOT = 155


def furnish(root, console):
    """Mount /dev and /run, in this process's namespace too, so that it can plug in disks later."""
    for name in ("dev", "run"):
        mount("tmpfs", root / name, "tmpfs", options="mode=755")
    dev, run = root / "dev", root / "run"
    for name, numbers in (DEVICES | {"kmsg": DEVICES["null"]}).items():
        os.mknod(dev / name, stat.S_IFCHR, os.makedev(*numbers))
        (dev / name).chmod(0o666)
    (dev / "pts").mkdir()
    mount("devpts", dev / "pts", "devpts", options="newinstance,ptmxmode=666,mode=620,gid=5")
    (dev / "ptmx").symlink_to("pts/ptmx")
    (dev / "console").touch()
    bind(console, dev / "console")

    shutil.copytree(RUN, run, dirs_exist_ok=True)
    for unit in MASKED_UNITS:
        (run / "systemd/system" / unit).symlink_to("/dev/null")
    for program in ("date", "sync"):
        shutil.copy(root / "usr/bin" / program, run / "lab" / program)
        bind(run / "lab/bin" / program, root / "usr/bin" / program)


def start(root, cgroup, mac, cable):
    """Return the ID of the node's first process, once it runs. Its eth0 leads to the new device `cable`."""
    reader, writer = os.pipe()
    with Path("/proc/self/ns/pid").open("rb") as own:
        libc("unshare", linux.CLONE_NEWPID)
        if (pid := os.fork()) == 0:
            try:
                _become_init(root, cgroup, mac, cable)
            except BaseException as error:
                os.write(writer, str(error).encode())
            os._exit(1)
        libc("setns", own.fileno(), linux.CLONE_NEWPID)
    os.close(writer)
    with os.fdopen(reader) as report:
        if failure := report.read():
            os.waitpid(pid, 0)
            raise OSError(failure)
    return pid


def _become_init(root, cgroup, mac, cable):
    libc("prctl", linux.PR_SET_PDEATHSIG, signal.SIGKILL)
    os.setsid()
    (cgroup / "cgroup.procs").write_text("0")
    with Path("/proc/self/ns/net").open("rb") as network:
        libc("unshare", NAMESPACES | linux.CLONE_NEWCGROUP)
        peer = ["peer", "name", cable, "netns", f"/proc/self/fd/{network.fileno()}"]
        call("ip", "link", "add", "eth0", "address", mac, "type", "veth", *peer, pass_fds=[network.fileno()])
    _mount_kernel_files(root)
    os.chdir(root)
    libc("syscall", SYS_PIVOT_ROOT, ".", ".")
    libc("umount2", ".", linux.MNT_DETACH)
    os.chdir("/")
    mount("none", "/", flags=linux.MS_REC | linux.MS_SHARED)
    libc("sethostname", "localhost", len("localhost"))
    for number in DROPPED_CAPABILITIES.values():
        libc("prctl", linux.PR_CAPBSET_DROP, number)
    console = os.open("/dev/console", os.O_RDWR | os.O_NOCTTY)
    for stream in range(3):
        os.dup2(console, stream)
    os.execve("/sbin/init", ["/sbin/init"], {"container": "other", "TERM": "dumb"})


def _mount_kernel_files(root):
    """All that is the whole machine's is read-only. /proc/sys/net belongs to the node's own network."""
    proc = root / "proc"
    mount("proc", proc, "proc")
    mount("sysfs", root / "sys", "sysfs", flags=linux.MS_RDONLY)
    mount("cgroup2", root / "sys/fs/cgroup", "cgroup2")
    for name in ("sys", "sysrq-trigger", "irq", "bus", "fs"):
        if (proc / name).exists():
            bind(proc / name, proc / name, read_only=True)
    bind(proc / "sys/net", proc / "sys/net")
    mount("none", proc / "sys/net", flags=linux.MS_BIND | linux.MS_REMOUNT)

    own = {f"sys/{name}": (proc / "sys" / name).read_text() for name in KUBELET_SYSCTLS}
    own["sys/kernel/random/boot_id"] = f"{uuid.uuid4()}\n"
    own["swaps"] = "Filename Type Size Used Priority\n"
    own["cmdline"] = "\n"
    for name, text in own.items():
        (file := root / "run/lab" / name.replace("/", ".")).write_text(text)
        bind(file, proc / name)
