import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import event


def delivery(run, task="Fix the parser.", **fields):
    return [
        event("run.started", run, agent="a", task=task, **fields),
        event("run.finished", run, outcome="delivered", summary="Done.", **fields),
    ]


def deliveries(count):
    return [item for number in range(count) for item in delivery(f"r{number}")]


def opinion(run, score, judge="j", **fields):
    return event("opinion.given", run, judge=judge, score=score, **fields)


def shell(script):
    return ["--name", "j", "--", "sh", "-c", script]


def completion(text, finish_reason="stop", **message):
    return {
        "choices": [{"finish_reason": finish_reason, "message": {"content": text, **message}}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
    }


@contextmanager
def scripted_endpoint(*replies):
    """Gives each reply in turn, and the last for ever. A reply is a body, or a status and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append({"path": self.path, "headers": str(self.headers), **body})
            reply = replies[min(len(server.requests), len(replies)) - 1]
            status, reply = reply if isinstance(reply, tuple) else (200, reply)
            data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
