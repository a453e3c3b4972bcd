"""Whether the other end of a connection on this machine belongs to the server's own user."""

import os
import socket
import struct
import sys
from contextlib import suppress
from ipaddress import ip_address

import psutil

Endpoint = tuple[str, int]

# Linux's socket diagnostics, as sock_diag(7) lays them out.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, _TCP_LISTEN = 4, 20, 1, 10
_REQUEST = struct.Struct("=IHH8x BB2xI 4s16s16s4x8s")
_ANSWER = struct.Struct("=4xH10x xB2x 48x 12xII")
_ANY_STATE, _NO_COOKIE = 0xFFFFFFFF, b"\xff" * 8


def is_own_user(client: Endpoint, server: Endpoint) -> bool:
    """False too if the client has closed its socket, since nobody owns that any more."""
    client, server = _unmapped(client), _unmapped(server)
    with suppress(OSError, struct.error):
        return owner_by_kernel(client, server) == os.geteuid()
    return held_by_own_process(client, server)


def owner_by_kernel(client: Endpoint, server: Endpoint) -> int | None:
    """The uid of the client's socket, in one look-up. Raises `OSError` if the kernel cannot say."""
    if sys.platform != "linux":
        raise OSError("only Linux has socket diagnostics")
    source, target = ip_address(client[0]), ip_address(server[0])
    family = socket.AF_INET if source.version == 4 else socket.AF_INET6
    header = _REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST
    wanted = struct.pack("!HH", client[1], server[1]), source.packed, target.packed, _NO_COOKIE
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_REQUEST.pack(*header, family, socket.IPPROTO_TCP, _ANY_STATE, *wanted))
        kind, state, uid, inode = _ANSWER.unpack_from(kernel.recv(4096, socket.MSG_DONTWAIT))
    if kind != _SOCK_DIAG_BY_FAMILY:
        raise OSError("the kernel does not know the socket")
    # A closed socket has no inode, and reads as root's. If it is gone, a listener may answer.
    return int(uid) if inode and state != _TCP_LISTEN else None


def held_by_own_process(client: Endpoint, server: Endpoint) -> bool:
    """The slow way, which any system has: a search of this user's processes."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().effective == os.geteuid() and any(
                one.raddr and (_unmapped(one.laddr), _unmapped(one.raddr)) == (client, server)
                for one in process.net_connections("tcp")
            ):
                return True
    return False


def _unmapped(endpoint: Endpoint) -> Endpoint:
    """An IPv4 address has a prefix when an IPv6 socket sees it."""
    host, port = endpoint
    return host.removeprefix("::ffff:"), port
