"""A server without tokens serves the user who runs it, and no other user of the machine."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tallystick.server.peers import held_by_own_process, is_own_user
from tests.support import event, require

NOBODY = 65534


def as_another_user(*command):
    """The words that run a command as nobody."""
    become = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    require(shutil.which("setpriv") and os.geteuid() == 0, "root, to act as another user")
    return [*become, *command]


def curl(url, *options):
    return ["curl", "-qs", "--noproxy", "*", "-w", "\n%{http_code}", *options, url]


def status_of(command):
    return int(subprocess.check_output(command, cwd="/").split()[-1])


def test_another_user_can_neither_read_nor_approve_until_given_a_token(server):
    server.post([event("action.proposed", action="a", tool="refund", args={"usd": 5})])
    review = '{"id":"x","type":"review.decided","run":"r","action":"a","decision":"approve",'
    approve = curl(f"{server.url}/v1/events", "--json", review + '"reviewer":"me"}')
    read = curl(f"{server.url}/v1/log/records?fleet=default")

    assert [status_of(as_another_user(*words)) for words in (read, approve)] == [401, 401]
    assert status_of(as_another_user(*curl(f"{server.url}/health"))) == 200
    assert server.get("/v1/status", run="r")["requests"]["a"]["state"] == "waiting"

    assert [status_of(words) for words in (read, approve)] == [200, 200]
    assert server.get("/v1/status", run="r")["requests"]["a"]["state"] == "approved"
    bearer = f"Authorization: Bearer {server.token('guest', 'reviewer')}"
    assert status_of(as_another_user(*read, "-H", bearer)) == 200


@contextmanager
def listening():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        yield listener, listener.getsockname()


@pytest.mark.parametrize("is_ours", [is_own_user, held_by_own_process])
def test_a_socket_is_ours_only_while_our_user_holds_it(is_ours):
    with listening() as (listener, address):
        with socket.create_connection(address):
            accepted, client = listener.accept()
            assert is_ours(client, address)
        with accepted:
            assert not is_ours(client, address)

        with subprocess.Popen(as_another_user(*curl(f"http://127.0.0.1:{address[1]}")), cwd="/"):
            accepted, client = listener.accept()
            with accepted:
                assert not is_ours(client, address)
