"""etcd's membership and health, through the JSON gateway on its client port."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from pydantic import field_serializer

from provisioner.kube.https import ApiError, Https, Object
from provisioner.plan.network.addresses import ETCD_PEER_PORT, ETCD_PORT
from provisioner.reach import DIRECT, Reach
from provisioner.results import Result


@dataclass(frozen=True)
class EtcdMember(Result):
    """A `healthy` member answers, follows a leader and has no alarm. A `learner` has no vote yet."""

    id: str
    name: str
    address: str
    healthy: bool
    leader: bool
    learner: bool

    @field_serializer("id")
    def _in_hexadecimal(self, value: str) -> str:
        """etcd's API gives an ID in decimal, and etcdctl shows it in hexadecimal."""
        return f"{int(value):x}"


def client_url(address: IPv4Address | str) -> str:
    return f"https://{address}:{ETCD_PORT}"


def peer_url(address: IPv4Address) -> str:
    return f"https://{address}:{ETCD_PEER_PORT}"


class Etcd(Https):
    def __init__(self, pki: Path, timeout: float, reach: Reach = DIRECT) -> None:
        super().__init__("etcd", "", pki / "etcd/ca.crt", pki / "etcd/admin", timeout, reach)

    def members(self, ask: Sequence[IPv4Address]) -> list[EtcdMember]:
        """List the members, as the most up-to-date of those at `ask` knows them.

        A member whose address is not in `ask` counts as unhealthy.
        """

        def status(address: IPv4Address) -> Object | ApiError:
            try:
                return self._call(address, "maintenance/status")
            except ApiError as error:
                return error

        with ThreadPoolExecutor(max(1, len(ask))) as pool:
            replies = dict(zip(map(str, ask), pool.map(status, ask), strict=True))
        answers = {address: reply for address, reply in replies.items() if isinstance(reply, dict)}
        voters = [address for address in answers if not answers[address].get("isLearner")]
        if not voters:
            raise next(
                (r for r in replies.values() if isinstance(r, ApiError)), ApiError("etcd is not running")
            )
        best = max(voters, key=lambda address: int(answers[address].get("raftAppliedIndex", 0)))

        def member(listed: Object) -> EtcdMember:
            address = urlsplit(listed["peerURLs"][0]).hostname or ""
            own = answers.get(address, {})
            healthy = "leader" in own and not own.get("errors") and own["header"]["member_id"] == listed["ID"]
            leader = healthy and own["leader"] == listed["ID"]
            return EtcdMember(
                listed["ID"], listed.get("name", ""), address, healthy, leader, "isLearner" in listed
            )

        return sorted(map(member, self._call(best, "cluster/member/list")["members"]), key=lambda m: m.name)

    def remove(self, through: EtcdMember, member: EtcdMember) -> None:
        self._call(through.address, "cluster/member/remove", ID=member.id)

    def add_learner(self, through: EtcdMember, address: IPv4Address) -> None:
        self._call(through.address, "cluster/member/add", peerURLs=[peer_url(address)], isLearner=True)

    def promote(self, through: EtcdMember, member: EtcdMember) -> None:
        self._call(through.address, "cluster/member/promote", ID=member.id)

    def hand_over(self, leader: EtcdMember, successor: EtcdMember) -> None:
        self._call(leader.address, "maintenance/transfer-leadership", targetID=successor.id)

    def delete(self, through: IPv4Address, key: str) -> None:
        self._call(through, "kv/deleterange", key=base64.b64encode(key.encode()).decode())

    def snapshot(self, member: EtcdMember) -> Iterator[bytes]:
        """Stream the member's database, followed by its SHA-256."""
        try:
            with self._client.stream(
                "POST", f"{client_url(member.address)}/v3/maintenance/snapshot", json={}
            ) as reply:
                for message in map(json.loads, filter(None, reply.iter_lines())):
                    if "result" not in message:
                        raise ApiError(f"etcd gives no snapshot: {message.get('error', message)}")
                    yield base64.b64decode(message["result"].get("blob", ""))
        except (httpx.HTTPError, OSError, ValueError) as error:
            raise self._silent(error) from error

    def _call(self, address: IPv4Address | str, method: str, **body: object) -> Object:
        return dict(self._request("POST", f"{client_url(address)}/v3/{method}", json=body).json())
