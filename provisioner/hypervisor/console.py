"""A VM's serial console, read through libvirt, so that no log file on the host need be readable."""

from __future__ import annotations

import contextlib

import libvirt


class Console:
    def __init__(self, stream: libvirt.virStream) -> None:
        self._stream = stream

    def read(self) -> bytes:
        """The output that has arrived since the last read.

        We run no libvirt event loop, so output arrives only while other calls are made on the connection.
        """
        chunks = []
        with contextlib.suppress(libvirt.libvirtError):
            while isinstance(chunk := self._stream.recv(65536), bytes) and chunk:
                chunks.append(chunk)
        return b"".join(chunks)

    def close(self) -> None:
        with contextlib.suppress(libvirt.libvirtError):
            self._stream.abort()
