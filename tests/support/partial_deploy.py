"""`partial_deploy.py PHASE FILE [NAME]`: the real deploy, up to and including one phase.

Up to `host-dns` it makes every libvirt object and boots nothing.
"""

import sys

import provisioner
from provisioner.deploy import preflight, runner
from provisioner.deploy.options import Options
from provisioner.deploy.sequence import PHASES
from provisioner.host.settings import load_settings
from provisioner.session.session import open_session


def deploy_until(last, spec, on_event=None, **settings):
    end = next(n for n, phase in enumerate(PHASES) if phase.name == last and not phase.extra)
    with (
        open_session(load_settings(**settings), spec.name, on_event) as session,
        preflight.prepare(session, spec, Options(overcommit=True)) as run,
    ):
        runner.run_phases(run, PHASES[: end + 1])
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
