"""What the peers do: boot stock cloud images, install on every node, run `kubeadm init`, then join.

The VMs, the cluster and the test for Ready are the product's own, so that only the way there differs.
"""

import json
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

from provisioner import ClusterSpec
from provisioner.clock import now
from provisioner.cluster.remote.vms import vms_of
from provisioner.deploy import preflight, runner
from provisioner.deploy.options import Options
from provisioner.deploy.phase import Phase
from provisioner.deploy.phases.boot import BOOT
from provisioner.deploy.phases.configure import CONFIGURE
from provisioner.deploy.phases.control_plane import CONTROL_PLANE
from provisioner.deploy.phases.join import JOIN
from provisioner.deploy.phases.keys import KEYS
from provisioner.deploy.phases.machines import MACHINES
from provisioner.deploy.phases.network import NETWORK
from provisioner.deploy.phases.ready import READY
from provisioner.guest import seed
from provisioner.guest.playbooks.recipe import recipe_version
from provisioner.host.settings import load_settings
from provisioner.hypervisor import images
from provisioner.images import builder, image_cache, prune, sources
from provisioner.plan.changes import Change
from provisioner.plan.images import image_digest
from provisioner.plan.model.records import Image
from provisioner.session.session import open_session
from tests.bench.clusters import NAME, SPEC, own_cluster


def measure(folder, figures):
    spec = ClusterSpec(**SPEC)
    with open_session(load_settings(state_dir=folder), NAME) as session:
        with sources.downloader(session) as client:
            recipe = sources.recipe(client, spec.os, spec.kubernetes)
            base = sources.fetch_base(client, recipe.base)
            programs = {program.name: client.fetch(program) for program in recipe.programs}
        spec = spec.model_copy(update={"kubernetes": recipe.kubernetes})
        with (
            _stock_image(session, recipe, base) as image,
            own_cluster(folder),
            figures.timing("baseline"),
            preflight.prepare(session, spec, Options()) as run,
        ):
            phases = (
                NETWORK,
                KEYS,
                replace(MACHINES, apply=partial(_define, image, programs)),
                BOOT,
                Phase("install", "install Kubernetes on every node", partial(_install, recipe)),
                CONFIGURE,
                CONTROL_PLANE,
                JOIN,
                READY,
            )
            runner.run_phases(run, phases)
        for phase in session.report.phases:
            if phase.seconds >= 1:
                figures.note(f"baseline: {phase.name}, s", phase.seconds)


@contextmanager
def _stock_image(session, recipe, base):
    """The cloud image as it was downloaded, under a name that no cluster file can ask for."""
    digest = image_digest(recipe_version(), "stock", recipe.sources)

    def fill(pool):
        with base.open("rb") as file:
            image_cache.upload(session, pool, images.disk_name(digest), file, base.stat().st_size)
        return Image(digest, "stock", recipe.kubernetes, recipe_version(), now(), base.stat().st_size, {})

    try:
        yield image_cache.add(session, digest, fill)
    finally:
        prune.prune(session, [digest], dry_run=False)


def _define(image, programs, run):
    run.plan = replace(run.plan, image=image)
    write_iso = seed.write_iso

    def for_a_stock_image(identity, output):
        return write_iso(replace(identity, baked=False), output, programs)

    with mock.patch.object(seed, "write_iso", for_a_stock_image):
        yield from MACHINES.apply(run)


def _install(recipe, run):
    variables = run.folder.path / "group_vars/all.json"
    variables.parent.mkdir()
    variables.write_text(json.dumps(builder.variables(recipe, run.session.settings.mirror)))
    playbook = Path(__file__).with_name("baseline.yml")
    yield Change("install", "node", "all")
    run.guests.playbooks.run(str(playbook), vms_of(run.plan.nodes), run.plan.tuning.bake)
