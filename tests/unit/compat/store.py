"""Run under a release, this leaves in the working directory what that release stores for its users."""

import sys
from pathlib import Path
from uuid import UUID

import libvirt
from provisioner.plan.records import Image, Place, Role, SnapshotPart

import provisioner
from provisioner.hypervisor import images
from provisioner.hypervisor.calls import Homes
from provisioner.hypervisor.snapshots import Snapshots
from provisioner.plan.images import RECIPE, image_digest
from provisioner.state.folder import Folder, Installed, State
from tests.support.crowd import crowded_host
from tests.support.plans import NOW


def states(examples):
    Folder(Path("states/bare")).write(State(UUID(int=7), "bare", ("qemu:///system",)))
    for file in examples.glob("*.yml"):
        state = State(
            uuid=UUID(int=7),
            name=file.stem,
            uris=("qemu:///system", "qemu+ssh://b.example/system"),
            spec=provisioner.load(file).to_json(secrets=True),
            initialised=True,
            joined=frozenset({"worker1", "cp1"}),
            places={"worker1": Place(Role.WORKER, 1), "cp1": Place(Role.CONTROL_PLANE, 0, "a")},
            leaving=frozenset({"worker1"}),
            changing=True,
            balanced="00ff",
            runtime="ff00",
            mirror="http://mirror.example",
            addons={"web": Installed("shop", "0f"), "db": Installed("shop")},
            hooked=("/clusters/é/site.yml",),
        )
        Folder(Path("states", file.stem)).write(state)


def manifest():
    sources = {"kubeadm": "sha256:00"}
    image = Image(image_digest("debian-13/1.34.3", sources), "debian-13", "1.34.3", RECIPE, NOW, 5, sources)
    Path("image.json").write_bytes(images.manifest_of(image))


def snapshot():
    connection = libvirt.open("test:///default")
    [domain] = connection.listAllDomains()
    part = SnapshotPart("clean", "0f", NOW, ("cp1", "worker1"), True)
    Snapshots(Homes(connection)).create(UUID(domain.UUIDString()), part)
    Path("snapshot.xml").write_text(domain.listAllSnapshots()[0].getXMLDesc())


if __name__ == "__main__":
    Path("states").mkdir()
    states(Path(sys.argv[1]))
    manifest()
    snapshot()
    print(crowded_host(Path.cwd(), 1))
