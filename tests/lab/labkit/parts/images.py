"""The container images that kubeadm asks for, and busybox."""

import shutil

from ..debian import GUEST_SUITE, Suite, unpack
from ..layout import FILES, PARTS, SOURCE
from ..oci import Layer, push
from ..shell import call
from . import kubernetes

INPUTS = (kubernetes, SOURCE / "oci.py", FILES / "pause", FILES / "etcd", FILES / "coredns")
PROGRAMS = PARTS / "kubernetes"
LIBC = ("libc6", "libgcc-s1")
# The guests' own suite has an older patch release than kubeadm accepts of an external etcd.
ETCD_SUITE = "forky"


def build(out, work):
    suite = Suite(GUEST_SUITE, work)
    shell = _busybox(suite, work / "busybox")
    libc = libc_layer(suite, work / "libc")
    nft = _nft(suite, work / "nft")
    debs = Suite(ETCD_SUITE, work).download("etcd-server", "etcd-client")
    etcd = unpack(debs, work / "etcd-debs") / "usr/bin"

    pause_files = {"pause": FILES / "pause"}
    coredns_files = {"coredns": FILES / "coredns", "usr/libexec/coredns": PROGRAMS / "coredns"}
    etcd_files = {
        "usr/local/bin/etcd": FILES / "etcd",
        "usr/libexec/etcd": etcd / "etcd",
        **{f"usr/local/bin/{path.name}": path for path in etcd.glob("etcd?tl")},
    }
    images = {
        "pause": (
            [shell, _programs(work / "pause", pause_files)],
            {"Entrypoint": ["/pause"], "User": "65535"},
        ),
        "coredns": ([shell, _programs(work / "coredns", coredns_files)], {"Entrypoint": ["/coredns"]}),
        "etcd": ([shell, libc, _programs(work / "etcd", etcd_files)], {"Cmd": ["etcd"]}),
    }
    for version in kubernetes.VERSIONS:
        for name in kubernetes.IN_IMAGES:
            program = _programs(work / version / name, {f"usr/local/bin/{name}": PROGRAMS / version / name})
            extra = [nft] if name == "kube-proxy" else []
            images[name] = ([shell, libc, *extra, program], {"Cmd": [name]})
        kubeadm = PROGRAMS / version / "kubeadm"
        for reference in call(kubeadm, "config", "images", "list", "--kubernetes-version", version).split():
            layers, settings = images[reference.rpartition("/")[2].partition(":")[0]]
            if "/etcd:3.5." in reference:  # as upstream's, it has no etcdutl
                older = {name: path for name, path in etcd_files.items() if not name.endswith("etcdutl")}
                layers = [shell, libc, _programs(work / version / "etcd", older)]
            push(out, reference, layers, **settings)
    push(out, "registry-1.docker.io/library/busybox:latest", [shell], Cmd=["sh"])


def _programs(tree, files):
    _install(tree, files)
    return Layer.of(tree)


def _install(tree, files):
    for name, source in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, tree / name)
        (tree / name).chmod(0o755)


def _busybox(suite, tree):
    busybox = unpack(suite.download("busybox-static"), tree.with_suffix(".debs")) / "usr/bin/busybox"
    _install(tree, {"bin/busybox": busybox})
    for applet in set(call(busybox, "--list").split()) - {"busybox"}:
        (tree / "bin" / applet).symlink_to("busybox")
    for folder in ("etc", "root", "tmp", "var/www"):
        (tree / folder).mkdir(parents=True)
    (tree / "tmp").chmod(0o1777)
    (tree / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
    (tree / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
    return Layer.of(tree)


def libc_layer(suite, tree):
    unpack(suite.download(*LIBC), tree)
    for folder in ("usr/share", "usr/lib/x86_64-linux-gnu/gconv"):
        shutil.rmtree(tree / folder)
    for folder in ("lib", "lib64"):
        (tree / folder).symlink_to(f"usr/{folder}")
    return Layer.of(tree)


def _nft(suite, tree):
    unpack([deb for deb in suite.closure("nftables", "netbase") if deb.name.split("_")[0] not in LIBC], tree)
    shutil.rmtree(tree / "usr/share")
    return Layer.of(tree)
