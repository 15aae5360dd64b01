"""`partial_deploy.py PHASE FILE [NAME]`: the real deploy, up to and including one phase.

Up to `host-dns` it makes every libvirt object and boots nothing.
"""

import sys

import provisioner
from provisioner.api.sessions import open_session
from provisioner.deploy import runner
from provisioner.deploy.options import Wishes
from provisioner.host.settings import load_settings


def deploy_until(last, spec, on_event=None, **settings):
    phases = runner.PHASES[: [name for name, _ in runner.PHASES].index(last) + 1]
    with (
        open_session(load_settings(**settings), spec.name, on_event) as session,
        runner.prepare(session, spec, Wishes(overcommit=True)) as run,
    ):
        runner.converge(run, phases)
    return run


if __name__ == "__main__":
    phase, file, *name = sys.argv[1:]
    try:
        deploy_until(
            phase, provisioner.load(file, name=next(iter(name), None)), lambda e: print(e, flush=True)
        )
    except provisioner.ProvisionerError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
