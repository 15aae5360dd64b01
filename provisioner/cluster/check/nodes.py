"""What the checks do over SSH: read a node's settings, and run the agent's probes in a pod or on a node."""

from __future__ import annotations

import inspect
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network

from provisioner.cluster.check import agent
from provisioner.cluster.remote.shells import Shells
from provisioner.cluster.remote.vms import Vm
from provisioner.errors import GuestError

# The name of one of the agent's probes, and its arguments.
Probe = tuple[str | int | None, ...]

_KUBECTL = "/usr/local/bin/kubectl --kubeconfig=/etc/kubernetes/admin.conf --cache-dir=/run/kubectl-cache"
_SANDBOX = re.compile(r"""^\s*sandbox\s*=\s*['"](.+)['"]""", re.MULTILINE)


@dataclass(frozen=True)
class Runtime:
    """What a node has that a pod can run without a download: the sandbox image, and the path of Python."""

    image: str
    python: str

    def command(self, *arguments: str) -> list[str]:
        """The command that starts the agent, whose source is in the pod's variable AGENT."""
        return [self.python, "-IS", "-c", "import os; exec(os.environ['AGENT'])", *arguments]


@dataclass(frozen=True)
class Pod:
    """One of the check's pods, once it runs."""

    namespace: str
    name: str
    address: str
    runtime: Runtime
    address6: str | None = None

    @property
    def title(self) -> str:
        """What the pod writes to its log, and answers to a request."""
        return f"{self.namespace}/{self.name}"


def agent_source() -> str:
    return inspect.getsource(agent)


class Nodes:
    """`timeout` is the time that a request to the API server may take. A probe gets a third of that."""

    def __init__(self, shells: Shells, vms: Sequence[Vm], timeout: float) -> None:
        self._shells, self._vms, self._timeout = shells, {vm.name: vm for vm in vms}, timeout

    def runtime(self, node: str) -> Runtime:
        # The link may lead through /etc, which the pods do not get.
        output = self._run(node, "readlink -e /usr/bin/python3 && cat /etc/containerd/config.toml")
        if (sandbox := _SANDBOX.search(output)) is None:
            raise GuestError("/etc/containerd/config.toml names no sandbox image")
        return Runtime(sandbox[1], output.partition("\n")[0])

    def proxy(self, node: str) -> Mapping[str, str]:
        """The proxy variables of the node's containerd."""
        output = self._run(node, "file=/etc/provisioner/proxy.env; [ ! -e $file ] || cat $file")
        return {name: value.strip("'\"") for name, value in re.findall(r"^(\w+)=(.*)$", output, re.MULTILINE)}

    def routes(self, node: str, version: int) -> Mapping[IPv4Network | IPv6Network, str | None]:
        """The gateway of each route of that IP version, but the default one."""
        routes = json.loads(self._run(node, f"ip -json -{version} route show"))
        return {ip_network(each["dst"]): each.get("gateway") for each in routes if each["dst"] != "default"}

    def is_on(self, node: str, sysctl: str) -> bool:
        return self._run(node, f"cat /proc/sys/{sysctl.replace('.', '/')}").strip() == "1"

    def probe_in(self, pod: Pod, probes: Sequence[Probe], via: str) -> list[str | None]:
        """Run probes through `kubectl exec` on the control-plane node `via`. Returns each one's error."""
        arguments = ["exec", "--stdin", "--namespace", pod.namespace, pod.name, "--container", "agent"]
        command = [*arguments, "--", *pod.runtime.command("probe")]
        return self._probe(via, f"{_KUBECTL} {shlex.join(command)}", probes)

    def probe_on(self, node: str, probes: Sequence[Probe]) -> list[str | None]:
        """Run probes on the node itself, to tell a fault of its pods from one of the node."""
        return self._probe(node, shlex.join(["python3", "-IS", "-c", agent_source(), "probe"]), probes)

    def _probe(self, node: str, command: str, probes: Sequence[Probe]) -> list[str | None]:
        # The probes go on stdin, as one may hold a proxy's password.
        request = json.dumps({"timeout": self._timeout / 3, "probes": probes}) + "\n"
        script = (
            f"timeout {2 * self._timeout} {command}; status=$?; "
            "[ $status != 124 ] || echo the command has timed out >&2; exit $status"
        )
        output = self._run(node, script, request)
        try:
            return list(json.loads(output))
        except ValueError:
            raise GuestError("the command's output did not arrive") from None

    def _run(self, node: str, script: str, stdin: str = "") -> str:
        return self._shells.of(self._vms[node]).feed(script, [stdin.encode()], 3 * self._timeout)
