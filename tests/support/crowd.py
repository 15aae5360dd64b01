"""A host full of clusters, for libvirt's test driver."""

from dataclasses import replace
from ipaddress import IPv4Network
from uuid import UUID

from provisioner.hypervisor import metadata
from provisioner.hypervisor.networks import network_xml
from provisioner.plan.model import names
from provisioner.plan.model.machines import Network
from tests.support import plans

NODE = "<cpu><nodes>1</nodes><sockets>1</sockets><cores>8</cores><threads>1</threads></cpu>"
DOMAIN = """
<domain type="test"><name>{vm.name}</name><uuid>{vm.uuid}</uuid><metadata>{metadata}</metadata>
<memory unit="bytes">{vm.memory}</memory><os><type>hvm</type></os></domain>
"""


def crowded_host(folder, count):
    """The URI of a host with `count` running clusters of five nodes, whose folders would be in `folder`."""
    objects = []
    for number in range(count):
        name, cidr = f"c{number}", IPv4Network(((10 << 24) + (number << 8), 24))
        request = replace(plans.REQUEST, uuid=UUID(int=number + 1), folder=folder / name)
        plan = plans.plan(request=request, name=name, control_plane=3, workers=2, network={"cidr": str(cidr)})
        objects.append(network_xml(Network(names.network(name), request.uuid, cidr, plan.record), {}))
        objects += [
            DOMAIN.format(vm=vm, metadata=metadata.to_xml(vm.cluster, vm.record))
            for vm in plans.deployed(plan).domains
        ]
    path = folder / f"host-{count}.xml"
    path.write_text(f"<node>{NODE}<memory>{8 << 30}</memory>{''.join(objects)}</node>")
    return f"test://{path}"
