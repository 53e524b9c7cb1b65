"""A server on loopback that says what a test tells it to, in place of tilesat or of a proxy."""

import contextlib
import gzip
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tilesat.clients import Client
from tilesat.service.calls import Call
from tilesat.service.schemas import Request
from tilesat.service.settings import Settings

HANG, DROP, TRICKLE = "hang", "drop", "trickle"
SIGN_IN = 200, {}, "<html>Sign in</html>"


def request_in(body):
    return Request.model_validate_json(gzip.decompress(body) if body[0] == 0x1F else body)


def result(body):
    """A reply to a solve, with its id and no layouts."""
    call = Call.of("solve", request_in(body), Settings(max_module_bytes=len(body) << 10))
    return 200, {}, {"id": call.id, "status": "optimal", "dialect": "triton", "target": "sm_90"}


def solved(body):
    request = request_in(body)
    answer = Client().solve(request.module, dialect=request.dialect, **dict(request.options))
    return 200, {}, answer.model_dump(mode="json")


def problem(status, code, **headers):
    return status, headers, {"status": status, "title": "", "code": code, "detail": f"it is {code}"}


@dataclass
class Script:
    """A reply is `(status, headers, JSON)`, a function from a body to that, or a fault's name."""

    replies: tuple
    """To each POST or PUT in turn. The last is repeated."""
    limits: object
    """To every GET."""
    url: str = ""
    bodies: list = field(default_factory=list)
    heads: list = field(default_factory=list)
    """The path and the headers that came with each body."""
    probes: int = 0


@contextlib.contextmanager
def scripted(*replies, limits=(404, {}, ""), host="127.0.0.1", tls=None):
    script, over = Script(replies, limits), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            script.probes += 1
            self.give(script.limits)

        def do_POST(self):
            script.bodies.append(body := self.rfile.read(int(self.headers["content-length"])))
            script.heads.append((self.path, self.headers))
            reply = script.replies[min(len(script.bodies), len(script.replies)) - 1]
            self.give(reply(body) if callable(reply) else reply)

        def do_PUT(self):
            self.do_POST()

        def give(self, reply):
            if reply == HANG:
                over.wait()
            elif reply == TRICKLE:
                with contextlib.suppress(OSError):
                    self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
                    for _ in range(2000):
                        self.wfile.write(b" ")
                        over.wait(0.01)
            elif reply != DROP:
                self.send_response(reply[0])
                for name, value in reply[1].items():
                    self.send_header(name.replace("_", "-"), value)
                self.send_header("content-length", str(len(body := json.dumps(reply[2]))))
                self.end_headers()
                self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((host, 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        script.url = f"http{'s' * bool(tls)}://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield script
        finally:
            over.set()
            server.shutdown()
