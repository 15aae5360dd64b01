"""Kubernetes releases from conda-forge: the files of dl.k8s.io, and the programs for the images."""

import shutil

from .. import conda
from ..publish import digest, site
from ..shell import LabError, call

INPUTS = ()
# Oldest first; the last is `stable`.
VERSIONS = ("1.31.4", "1.33.4", "1.34.3")
COREDNS = "coredns=1.8.4"
RELEASED = ("kubeadm", "kubelet", "kubectl")
IN_IMAGES = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")


def build(out, work):
    releases = site(out, "dl.k8s.io/release")
    for version in VERSIONS:
        specs = [f"kubernetes-{role}={version}" for role in ("server", "node", "client")]
        programs = out / version
        _install(work / version, specs, (*RELEASED, *IN_IMAGES), programs)
        _check_version(programs, version)
        folder = site(out, f"dl.k8s.io/release/v{version}/bin/linux/amd64")
        for name in RELEASED:
            (folder / name).hardlink_to(programs / name)
            (folder / f"{name}.sha256").write_text(digest(folder / name))
        for channel in ("stable", f"stable-{version.rpartition('.')[0]}"):
            (releases / f"{channel}.txt").write_text(f"v{version}")
    _install(work / "coredns", [COREDNS], ["coredns"], out)
    (out / "bin").mkdir()
    (out / "bin/kubectl").hardlink_to(out / VERSIONS[-1] / "kubectl")
    (out / "bin/virsh").symlink_to("/usr/bin/virsh")


def _install(prefix, specs, programs, folder):
    conda.install(prefix, specs, prefix.parent, dependencies=False)
    folder.mkdir(exist_ok=True)
    for name in programs:
        shutil.copyfile(prefix / "bin" / name, folder / name)
        (folder / name).chmod(0o755)


def _check_version(programs, version):
    for command in (["kubeadm", "version", "-o", "short"], ["kubelet", "--version"]):
        reported = call(programs / command[0], *command[1:]).split()[-1]
        if reported != f"v{version}":
            raise LabError(f"{command[0]} calls itself {reported}, not v{version}")
