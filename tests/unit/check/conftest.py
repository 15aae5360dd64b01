"""A cluster that exists only as a fake API server, and as stand-ins for its nodes."""

from contextlib import ExitStack
from dataclasses import replace
from http.server import BaseHTTPRequestHandler

import pytest

from provisioner import GuestError, Status
from provisioner.cluster.check import sequence
from provisioner.cluster.check.nodes import Runtime
from provisioner.cluster.check.trial import Trial
from provisioner.plan.model.seen import Power
from provisioner.plan.network.addresses import pod_subnet
from provisioner.reach import Reach
from provisioner.session.reporter import Reporter
from provisioner.waiting import Deadline
from tests.support import fake_api, plans

READY = {"type": "Ready", "status": "True"}


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        status, text = self.server.page(self.headers["Host"])
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class World(Reach):
    """A healthy cluster, until a test changes something. It is also the Trial's `nodes` and `reach`.

    `error_of` gets a node's name and a probe of its pod, and `error_on_node` one of the node itself.
    """

    def __init__(self, stack, folder, off=(), **keys):
        self.stack, self.folder = stack, folder
        self.api, kube = stack.enter_context(fake_api.running(folder / "pki"))
        self.plan = plan = plans.plan(request=replace(plans.REQUEST, folder=folder), **{"workers": 2, **keys})
        cluster = plans.deployed(plan).cluster("test1")
        vms = tuple(replace(vm, power=Power.OFF) if vm.record.name in off else vm for vm in cluster.nodes)
        state = "ready" if not off else "stopped" if len(off) == len(vms) else "degraded"
        notes = tuple(f"{name} is off" for name in off if state == "degraded")
        record = plan.record
        status = Status(
            *("test1", state, "ana", plans.NOW, "1.34.3", plan.addresses.endpoint, record.cidr),
            *(folder, folder / "kubeconfig", (), (), None),
            notes=notes,
            endpoint6=plan.addresses.endpoint6,
        )
        tuning = replace(plan.tuning, request=0.03, poll=0.01)
        self.trial = Trial(
            replace(cluster, nodes=vms), plan.spec, status, None, lambda: kube, self, self, tuning, Deadline()
        )
        self.namespace, self.events, self.execs, self.ports = self.trial.namespace, [], [], {}
        self.error_of = self.error_on_node = lambda *_: None
        self.without_routes, self.not_forwarding, self.variables, self.exec_errors = set(), set(), {}, {}
        for node in plan.nodes:
            if node.role.in_kubernetes:
                self.api.add("/api/v1/nodes", node.name, spec={}, status={"conditions": [READY]})
        self.api.controllers = {"pods": self.start_pod, "services": self.allocate, "deletion": self.api.purge}
        self.api.answers["GET", "/log"] = lambda path, _: (200, f"{self.namespace}/{path.split('/')[-2]}\n")

    def run(self):
        """Each check's result, by its name."""
        report = Reporter("test1", self.trial.deadline, self.events.append)
        report.hide_secrets_of(self.plan.spec.to_json(secrets=True))
        return {result.check: result for result in sequence.run(self.trial, report)}

    @property
    def namespaces(self):
        return [each["metadata"]["name"] for each in self.api.within("/api/v1/namespaces")]

    def start_pod(self, _, pod):
        affinity = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        pod["spec"]["nodeName"] = affinity["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
        phase = "Succeeded" if "store" in pod["spec"]["containers"][0]["command"] else "Running"
        pod["status"] = {"phase": phase, "podIP": pod["metadata"]["name"], "conditions": [READY]}
        if self.trial.dual:
            pod["status"]["podIPs"] = [
                {"ip": pod["metadata"]["name"]},
                {"ip": f"::{pod['metadata']['name']}"},
            ]

    def allocate(self, _, service):
        service["spec"]["clusterIP"] = "10.96.0.7"
        dual = service["spec"].get("ipFamilyPolicy") == "PreferDualStack"
        service["spec"]["clusterIPs"] = ["10.96.0.7", *["fd00:96::7"] * dual]

    def warn(self, text):
        self.api.add(f"/api/v1/namespaces/{self.namespace}/events", "event", message=text)

    def serve(self, address, port, page):
        """Have `page`, which gets the Host header, answer the host's requests to that address and port."""
        server = fake_api.serving(Page, self.folder / "pki" if port == 443 else None, page=page)
        self.ports[str(address), port] = self.stack.enter_context(server).server_port

    def connect(self, address, port, _):
        if (str(address), port) not in self.ports:
            raise ConnectionRefusedError("Connection refused")
        return super().connect("127.0.0.1", self.ports[str(address), port], 60)

    def runtime(self, _):
        return Runtime("example.test/pause:3", "/usr/bin/python3.9")

    def proxy(self, _):
        return self.variables

    def routes(self, name, version):
        others = [] if name in self.without_routes else [n for n in self.plan.nodes if n.name != name]
        if version == 6:
            return {self.plan.record.ipv6.pod_subnet(node.slot): str(node.address6) for node in others}
        return {pod_subnet(self.plan.spec.network.pods, node.slot): str(node.address) for node in others}

    def is_on(self, name, _):
        return name not in self.not_forwarding

    def probe_in(self, pod, probes, _):
        node = pod.name.partition("-")[2]
        self.execs.append((node, probes))
        if node in self.exec_errors:
            raise GuestError(self.exec_errors[node])
        return [self.error_of(node, probe) for probe in probes]

    def probe_on(self, node, probes):
        return [self.error_on_node(node, probe) for probe in probes]


@pytest.fixture
def world(tmp_path):
    """Makes a World from keys of the cluster file. `off` names the VMs that are not running."""
    with ExitStack() as stack:
        yield lambda **keys: World(stack, tmp_path, **keys)
