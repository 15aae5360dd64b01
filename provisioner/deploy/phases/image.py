"""The phase that gets the node image onto each of the cluster's hosts."""

from __future__ import annotations

from dataclasses import replace

from provisioner.deploy.phase import Changes, Phase
from provisioner.deploy.run import Run
from provisioner.images import bake, image_cache, outdated
from provisioner.plan.changes import Change


def get_image(run: Run) -> Changes:
    plan, record = run.plan, run.plan.record
    image = plan.image
    if image is None:
        yield Change("create", "image", f"Kubernetes {record.kubernetes}")
        image = bake.bake(run.session, plan.spec, record.kubernetes, record.accel, record.pace)
        run.plan = replace(plan, image=image)
    elif (found := outdated.assess(image, [], run.spec.file)).outdated:
        run.report.warn(
            f"the node image {image.digest} is outdated: {'; '.join(found.outdated)}."
            f" `{found.remedy}` renews it for the nodes that are made after that"
        )
    for uri in filter(None, {node.host for node in plan.nodes}):
        if run.session.on(uri).hypervisor.images.get(image.digest) is None:
            yield Change("copy", "image", f"{image.digest} to {uri}")
            image_cache.copy(run.session, run.session.on(uri), image)


IMAGE = Phase("image", "get the node image", get_image, has_work=lambda run: run.plan.needs_image, quiet=True)
