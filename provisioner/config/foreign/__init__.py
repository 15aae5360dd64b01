"""Other tools' cluster files, translated into this one's keys before they are validated."""

from __future__ import annotations

from provisioner.config.foreign import kind, libvirt_k8s
from provisioner.config.yaml.document import Document


def translate(document: Document) -> Document:
    """Translate a document that is in another tool's format. Any other document is returned as it is."""
    if kind.recognises(document.data):
        return kind.translate(document)
    if libvirt_k8s.recognises(document.data):
        return libvirt_k8s.translate(document)
    return document
