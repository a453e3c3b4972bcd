import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.server.support import serving


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One server for a module, which spares starting its readers again. Use `fleet` in it."""
    with serving(tmp_path_factory.mktemp("served") / "ledger") as running:
        yield running


@pytest.fixture
def site_with(tmp_path):
    """Starts a server of the test's own, with the given limits."""
    with ExitStack() as stack:
        yield lambda **limits: stack.enter_context(serving(tmp_path / "ledger", **limits))


@pytest.fixture
def fleet(request):
    return request.node.name


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 204
        self.server.posts.append((self.path, self.headers, body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.statuses = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/hook?key=1"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()
