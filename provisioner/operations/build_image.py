"""`image build`: bake a node image ahead of the first deploy."""

from __future__ import annotations

from provisioner.config import ClusterSpec
from provisioner.deploy import planning
from provisioner.images import bake
from provisioner.plan.model.records import Image
from provisioner.session.session import Session


def build(session: Session, spec: ClusterSpec) -> Image:
    settings = session.settings
    with session.report.phase("image"):
        accel = planning.choose_accel(session)
        settings.cache_dir.mkdir(parents=True, exist_ok=True)
        session.report.start_log(settings.cache_dir / "logs", "image-build")
        return bake.bake(session, spec, spec.kubernetes, accel, settings.pace)
