"""`deploy` of several clusters, a bounded number at once. One that fails does not stop the others."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from provisioner.config import ClusterSpec
from provisioner.deploy.runner import Deployment
from provisioner.errors import ConfigError


def deploy_all(
    specs: Sequence[ClusterSpec],
    one: Callable[[ClusterSpec], Deployment],
    at_once: int,
    cancel: threading.Event,
) -> list[Deployment]:
    if at_once < 1:
        raise ConfigError(f"cannot deploy {at_once} clusters at once", hint="ask for 1 or more")
    with ThreadPoolExecutor(at_once) as pool:
        try:
            futures = [pool.submit(one, spec) for spec in specs]
            # The waits are short, because a signal that reaches another thread would not end a long one.
            while wait(futures, timeout=0.5).not_done:
                pass
            return [future.result() for future in futures]
        except BaseException:
            # Ctrl-C reaches this thread alone. The others end their own processes on the way out.
            cancel.set()
            pool.shutdown(wait=False, cancel_futures=True)
            raise
