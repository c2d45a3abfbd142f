"""Which of this machine's accounts made a loopback connection.

Linux answers this through sock_diag(7), with one look-up in a hash table. Reading /proc/net/tcp
instead would cost each tile a pass over every socket of the machine.
"""

import os
import platform
import socket
import struct
import sys
from functools import cache

Address = tuple[str, int]

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_TCP_LISTEN, _ALL_STATES, _NO_COOKIE = 10, 2**32 - 1, b"\xff" * 8
_ROOT = 0
# Each is a netlink header followed by the kernel's `inet_diag_req_v2` or `inet_diag_msg`.
_REQUEST = struct.Struct("=IHH8x BB2xI 2s2s16s16s4x8s")
_REPLY = struct.Struct("=4xH10x xB2x 48x 12x II")


def is_foreign(client: Address, server: Address) -> bool:
    """Whether to refuse a connection: it is neither this account's nor root's, or is untraceable.

    Root can read every file anyway. Where the system cannot tell accounts apart, none is foreign.
    """
    return can_tell_accounts() and connection_uid(client, server) not in (os.geteuid(), _ROOT)


@cache
def can_tell_accounts() -> bool:
    """Tried on a connection of our own, because a kernel or a sandbox may lack sock_diag."""
    # Under WSL the owner's browser runs in Windows, and may have no socket that Linux can see.
    if sys.platform != "linux" or "microsoft" in platform.release().lower():
        return False
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
    ):
        return connection_uid(client.getsockname(), server.getsockname()) == os.geteuid()


def connection_uid(client: Address, server: Address) -> int | None:
    """The account that holds the client's end of a TCP connection, if one still does."""
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_request(client, server))
            # The kernel has replied by the time that `send` returns.
            kind, state, uid, inode = _REPLY.unpack_from(kernel.recv(8192, socket.MSG_DONTWAIT))
    except OSError, struct.error:
        return None
    # A socket that has been closed has no inode, and is reported as root's. Once it is gone, the
    # kernel reports whatever listens on the client's port in its place.
    return uid if kind == _SOCK_DIAG_BY_FAMILY and inode and state != _TCP_LISTEN else None


def _request(client: Address, server: Address) -> bytes:
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    header = _REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST
    ports = (port.to_bytes(2, "big") for _, port in (client, server))
    hosts = (socket.inet_pton(family, host) for host, _ in (client, server))
    return _REQUEST.pack(
        *header, family, socket.IPPROTO_TCP, _ALL_STATES, *ports, *hosts, _NO_COOKIE
    )
