"""Three commands of TPM 2.0 as bytes, by which a pod without tools keeps a value in the TPM."""

import struct

OWNER, INDEX, PASSWORD_SESSION = 0x40000001, 0x01500016, 0x40000009
WITH_SESSIONS, SHA256, OWNER_MAY_READ_AND_WRITE = 0x8002, 0x000B, 0x00020002
NV_DEFINE_SPACE, NV_WRITE, NV_READ = 0x12A, 0x137, 0x14E


def define(size):
    public = struct.pack(">IHIHH", INDEX, SHA256, OWNER_MAY_READ_AND_WRITE, 0, size)
    return _command(NV_DEFINE_SPACE, [OWNER], _sized(b"") + _sized(public))


def write(value):
    return _command(NV_WRITE, [OWNER, INDEX], _sized(value) + bytes(2))


def read(size):
    return _command(NV_READ, [OWNER, INDEX], struct.pack(">HH", size, 0))


def value_of(answer):
    """The value in the answer to `read`."""
    _, _, code = struct.unpack_from(">HII", answer)
    assert code == 0, f"the TPM answers with the error {code:#x}"
    _, size = struct.unpack_from(">IH", answer, 10)
    return answer[16 : 16 + size]


def _sized(data):
    return struct.pack(">H", len(data)) + data


def _command(code, handles, parameters):
    """The owner's password is empty."""
    session = struct.pack(">IHBH", PASSWORD_SESSION, 0, 0, 0)
    body = struct.pack(f">{len(handles)}II", *handles, len(session)) + session + parameters
    return struct.pack(">HII", WITH_SESSIONS, 10 + len(body), code) + body
