"""Servers for tests, on a free loopback port."""

import json
import re
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from tempfile import TemporaryFile

import httpx

from tallystick.ledger.entry import OWN_ID_PREFIX, Entry
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.server.limits import Limits
from tallystick.server.server import Server, bind
from tallystick.server.service import Service
from tallystick.server.webhook import Alerting
from tallystick.streams.client.connect import connect
from tallystick.streams.client.transport import Address
from tests.support import TALLYSTICK, Cli, eventually, ndjson

NDJSON = {"Content-Type": "application/x-ndjson"}
_SERVING = re.compile(r"Serving .* at (\S+)\n")


class Site:
    """A running server. `cli` is the command line through it; `local`, on its ledger directly."""

    def __init__(self, url, location):
        self.url, self.location = url, location
        self.cli, self.local = Cli(url), Cli(location)
        self.http = httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False)

    def token(self, name, role, *fleets):
        limits = [word for fleet in fleets for word in ("--fleet", fleet)]
        return self.local("token", "create", name, "--role", role, *limits).out.strip()

    def post(self, events, token=None, status=200, **params):
        headers = NDJSON | bearer(token)
        reply = self.http.post("/v1/events", content=ndjson(events), headers=headers, params=params)
        assert reply.status_code == status, reply.text
        return [json.loads(line) for line in reply.text.splitlines()]

    def get(self, path, token=None, status=200, **params):
        reply = self.http.get(path, params=params, headers=bearer(token))
        assert reply.status_code == status, reply.text
        return reply.json()

    def sql(self, query, token=None):
        reply = self.http.post("/v1/sql", json={"query": query}, headers=bearer(token))
        assert reply.status_code == 200, reply.text
        return [dict(zip(reply.json()["columns"], r, strict=True)) for r in reply.json()["rows"]]


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def recorded(site, fleet):
    """The ids of a fleet's events, read from the served folder."""
    with closing(SqliteLog(site.location)) as log:
        ids = [Entry.decode(record.body).id for record in log.records(fleet)]
    return [name for name in ids if not name.startswith(OWN_ID_PREFIX)]


CONSOLE = "https://tally.example"


@contextmanager
def serving(location, webhook=None, alerts=None, tick_seconds=0.1, **limits):
    """A server in a thread of this process, which starts in a tenth of a second."""
    with closing(bind("127.0.0.1", 0)) as listener, closing(connect(location, create=True)) as db:
        # At their usual priority, its readers would wait for every other test that is running.
        quick = Limits(tick_seconds=tick_seconds, reader_niceness=0, **limits)
        alerting = webhook and Alerting(Address.parse(webhook), CONSOLE, **(alerts or {}))
        service = Service(db, str(location), alerting, quick)
        server = Server(service, ready=lambda: None)
        thread = threading.Thread(target=server.run, args=([listener],))
        site = Site(f"http://127.0.0.1:{listener.getsockname()[1]}", location)
        site.service = service
        thread.start()
        try:
            eventually(lambda: server.started or not thread.is_alive())
            with site.http:
                yield site
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def spawned(location, *words):
    """`tallystick serve` as a process, which is the site's `process`."""
    command = [*TALLYSTICK, "--ledger", str(location), "serve", "--port", "0", *map(str, words)]
    with TemporaryFile("a+") as log, subprocess.Popen(command, stderr=log) as process:

        def said():
            log.seek(0)
            return log.read()

        try:
            eventually(lambda: process.poll() is not None or _SERVING.search(said()))
            assert process.poll() is None
            site = Site(_SERVING.search(said())[1], location)
            site.process, site.said = process, said
            with site.http:
                yield site
        except BaseException:
            print(said(), file=sys.stderr)
            raise
        finally:
            process.kill()
