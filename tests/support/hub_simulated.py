"""A simulated JupyterHub on loopback, with its users' servers, any part of which can misbehave."""

import json
import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlsplit

TOKEN = "c0ffee" * 5 + "42"
ENV = {"JUPYTERHUB_API_TOKEN": TOKEN, "LANG": "C.UTF-8"}
SCOPES = ["list:users", "read:servers", "access:servers"]


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    token: str | None
    body: bytes
    time: float
    if_none_match: str | None


class Reply(NamedTuple):
    body: object = b""  # bytes, or something for JSON
    status: int = 200
    headers: tuple = ()


class SimulatedHub:
    def __init__(self, report, users=("ann",), base="/"):
        self.report, self.base = report, base
        self.users = [self.user(name) for name in users]
        self.version, self.identity = "5.2.1", {"kind": "service", "name": "s", "scopes": SCOPES}
        self.page_size, self.has_paging, self.has_offset = 50, True, True
        self.kernels, self.delay = ["k1"], 0
        self.has_sweep_routes = False  # as in the first release
        # A pattern for the path, and a function of the request. It gives a Reply, raw bytes, an
        # iterator of them, or None for the usual answer.
        self.overrides = {}
        self.requests, self.stopping = [], threading.Event()

    def user(self, name, server="", **model):
        url = f"{self.base}user/{quote(name, safe='@')}/{quote(server) + '/' if server else ''}"
        usual = {"name": server, "ready": True, "pending": None, "url": url}
        return {"kind": "user", "name": name, "servers": {server: usual | model}}

    def sent_to(self, pattern):
        return [request for request in self.requests if re.search(pattern, request.path)]

    def answer(self, request, accept):
        self.requests.append(request)
        for pattern, override in self.overrides.items():
            if re.search(pattern, request.path) and (reply := override(request)) is not None:
                return reply
        route = request.path.removeprefix(self.base)
        if route == "hub/api/":
            return Reply({"version": self.version})
        if route.startswith("user/"):
            return self._of_a_server(route)
        if route not in ("hub/api/user", "hub/api/users"):
            return Reply(b"<html>Not Found", 404)
        if request.token != TOKEN:
            return Reply({"status": 403, "message": "Forbidden"}, 403)
        return Reply(self.identity if route == "hub/api/user" else self._page(request, accept))

    def _page(self, request, accept):
        if not self.has_offset:
            return self.users
        start = int(request.query.get("offset", 0))
        end = start + min(int(request.query.get("limit", 200)), self.page_size)
        if not (self.has_paging and "pagination" in accept):
            return self.users[start:end]
        following = {"offset": end, "url": "/elsewhere"} if end < len(self.users) else None
        paging = {"offset": start, "total": len(self.users), "next": following}
        return {"items": self.users[start:end], "_pagination": paging}

    def _of_a_server(self, route):
        if "/gpudoctor/sweeps/" in route and not self.has_sweep_routes:
            return Reply(b"<html>Not Found", 404)
        time.sleep(self.delay)
        if "/gpudoctor/sweeps/" in route:
            kernels = {"kernels": [{"id": name} for name in self.kernels]}
            return Reply(self.report if route.endswith("/check") else kernels, 300)
        if route.endswith("/api/kernels"):
            return Reply([{"id": name, "execution_state": "idle"} for name in self.kernels])
        if route.endswith("/check"):
            return Reply(self.report(route) if callable(self.report) else self.report)
        return Reply({"execution_state": "idle"})

    @contextmanager
    def running(self, tls=None):
        with _Server(("127.0.0.1", 0), _Handler) as server:
            server.hub = self
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            self.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}{self.base}"
            threading.Thread(target=server.serve_forever, args=[0.02]).start()
            try:
                yield self
            finally:
                self.stopping.set()
                server.shutdown()


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        url, token = urlsplit(self.path), self.headers.get("Authorization")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(
            *(self.command, unquote(url.path), dict(parse_qsl(url.query))),
            *(token and token.removeprefix("token "), body, time.monotonic()),
            self.headers.get("If-None-Match"),
        )
        reply = self.server.hub.answer(request, self.headers.get("Accept", ""))
        with suppress(OSError):
            if not isinstance(reply, Reply):
                self.wfile.writelines([reply] if isinstance(reply, bytes) else reply)
                return
            data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            self.send_response(reply.status)
            for name, value in (*reply.headers, ("Content-Length", len(data))):
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST = do_DELETE = serve

    def log_message(self, *words):
        pass


def rows(sweep):
    return [(report["target"]["name"], report["verdict"]) for report in sweep["reports"]]
