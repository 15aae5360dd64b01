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
from provisioner.api.sessions import open_session
from provisioner.cluster.guests import members
from provisioner.deploy import credentials, runner
from provisioner.deploy.options import Wishes
from provisioner.deploy.phases import bootstrap, joining, machines, network
from provisioner.guest import seed
from provisioner.host.settings import load_settings
from provisioner.hypervisor import images
from provisioner.images import builder, image_cache, prune, sources
from provisioner.plan.images import RECIPE, image_digest
from provisioner.plan.model.records import Image
from provisioner.session.session import now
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
            runner.prepare(session, spec, Wishes()) as run,
        ):
            phases = (
                ("network", network.create),
                ("keys", credentials.write),
                ("machines", partial(_define, image, programs)),
                ("boot", machines.boot),
                ("install", partial(_install, recipe)),
                ("configure", bootstrap.configure),
                ("control-plane", bootstrap.initialise),
                ("join", joining.join),
                ("ready", bootstrap.finish),
            )
            runner.converge(run, phases)
        figures.phases["baseline"] = [(phase.name, phase.seconds) for phase in session.times]


@contextmanager
def _stock_image(session, recipe, base):
    """The cloud image as it was downloaded, under a name that no cluster file can ask for."""
    digest = image_digest("stock", recipe.sources)

    def fill(pool):
        with base.open("rb") as file:
            image_cache.upload(session, pool, images.disk_name(digest), file, base.stat().st_size)
        return Image(digest, "stock", recipe.kubernetes, RECIPE, now(), base.stat().st_size, {})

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
        machines.define(run)


def _install(recipe, run):
    variables = run.folder.path / "group_vars/all.json"
    variables.parent.mkdir()
    variables.write_text(json.dumps(builder.variables(recipe, run.session.settings.mirror)))
    playbook = Path(__file__).with_name("baseline.yml")
    run.guests.play(str(playbook), members(run.plan.nodes), run.plan.tuning.bake)
