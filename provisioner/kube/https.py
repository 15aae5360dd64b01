"""JSON over HTTPS with a client certificate, as both the API server and etcd speak it."""

from __future__ import annotations

import re
import ssl
import time
from pathlib import Path
from typing import Any

import httpx

from provisioner.errors import GuestError
from provisioner.reach import Reach

Object = dict[str, Any]

CONNECT_TIMEOUT = 10
_FINAL = re.compile(r"admission webhook .* denied|Policy .* denied request|more than one PodDisruptionBudget")


class ApiError(GuestError):
    """A server did not answer, or said no."""


class DeniedError(ApiError):
    """The API server has understood a request, and will not carry it out."""


class Refusals:
    """Tells, within one wait, when there is no use in asking again."""

    def __init__(self, request_timeout: float) -> None:
        # A server that has just started denies everything, until it has read its roles.
        self._patience = 2 * request_timeout
        self._last: tuple[str, float] | None = None

    def note(self, error: GuestError | None) -> None:
        """Takes each poll's error, or None. Raises for one that is final, or stays the same for long."""
        if not isinstance(error, DeniedError):
            self._last = None
            return
        if self._last is None or self._last[0] != error.cause:
            self._last = error.cause, time.monotonic()
        if _FINAL.search(error.cause) or time.monotonic() - self._last[1] >= self._patience:
            raise GuestError(
                error.cause,
                hint="change the webhook, policy or role that denies it, and run the command again",
            ) from error


def unverified_context() -> ssl.SSLContext:
    """A client's TLS context that accepts any certificate. Each caller says why that is right for it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class _Transport(httpx.BaseTransport):
    """A pool of connections for each socket file, and one for all that is reached directly."""

    def __init__(self, context: ssl.SSLContext, reach: Reach) -> None:
        self._context, self._reach = context, reach
        self._pools: dict[str | None, httpx.HTTPTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        file = self._reach.socket_file(request.url.host, request.url.port or 443)
        pool = self._pools.get(file) or self._pools.setdefault(
            file, httpx.HTTPTransport(self._context, uds=file)
        )
        return pool.handle_request(request)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()


class Https:
    """`title` is what errors call the server. `identity` is the path of a certificate, less its suffix."""

    # The statuses with which this server says no, where others mean "not now".
    denials: tuple[int, ...] = ()

    def __init__(
        self, title: str, base: str, authority: Path, identity: Path, timeout: float, reach: Reach
    ) -> None:
        context = ssl.create_default_context(cafile=authority)
        context.load_cert_chain(f"{identity}.crt", f"{identity}.key")
        self._title = title
        # trust_env is off so that HTTPS_PROXY does not capture traffic to the nodes.
        self._client = httpx.Client(
            base_url=base,
            transport=_Transport(context, reach),
            trust_env=False,
            timeout=httpx.Timeout(timeout, connect=min(timeout, CONNECT_TIMEOUT)),
        )

    def close(self) -> None:
        self._client.close()

    def _request(
        self, method: str, url: str, tolerate: tuple[int, ...] = (), **options: Any
    ) -> httpx.Response:
        try:
            response = self._client.request(method, url, **options)
        except (httpx.HTTPError, OSError) as error:
            raise self._silent(error) from error
        if response.is_success or response.status_code in tolerate:
            return response
        try:
            detail = response.json()["message"]
        except (KeyError, TypeError, ValueError):
            detail = "; ".join(line for line in response.text.splitlines() if line.startswith("[-]"))
        kind = DeniedError if response.status_code in self.denials or _FINAL.search(detail) else ApiError
        raise kind(f"{self._title} answers {response.status_code} to {method} {url}: {detail[:300]}")

    def _silent(self, error: Exception) -> ApiError:
        return ApiError(f"{self._title} does not answer: {str(error) or type(error).__name__}")
