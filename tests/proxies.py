"""Stand-ins for what sits between a member and the world. They reach loopback only."""

import itertools
import json
import select
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests


@contextmanager
def _serving(handler):
    handler.log_message = lambda *_: None
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def https_proxy(tunnels):
    """Takes CONNECT to any name to that port on loopback, and notes it in `tunnels`."""

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            try:
                with socket.create_connection(
                    ("127.0.0.1", int(self.path.rpartition(":")[2]))
                ) as far:
                    tunnels.append(self.path)
                    self.send_response(200)
                    self.end_headers()
                    other = {self.connection: far, far: self.connection}
                    while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                        other[ready].sendall(data)
            except OSError:
                self.close_connection = True

    return _serving(Handler)


def rpc_provider(upstream, tamper, refusal=200):
    """`tamper(call, answer)` returns the answer to give, or None for an HTTP 503. Errors come with
    the HTTP status `refusal`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = tamper(call, requests.post(upstream, json=call).json())
            self.send_response(503 if answer is None else refusal if "error" in answer else 200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    return _serving(Handler)


def hosted_provider(upstream, lag, every):
    """Answers every so many requests with HTTP 429. Its latest block is `lag` seconds old, although
    it has the receipts of newer ones."""
    heads, count = [], itertools.count(1)

    def latest():
        call = {"jsonrpc": "2.0", "id": 1, "method": "eth_blockNumber"}
        head = requests.post(upstream, json=call).json()["result"]
        if not heads or heads[-1][1] != head:
            heads.append((time.monotonic() if heads else -lag, head))
        return next(head for seen, head in heads[::-1] if seen <= time.monotonic() - lag)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if next(count) % every == 0:
                self.send_response(429)
                self.send_header("Retry-After", "0")
                return self.end_headers()
            if call["method"] == "eth_estimateGas":
                call["params"][1:] = ["latest"]
            call["params"] = [latest() if one == "latest" else one for one in call["params"]]
            answer = requests.post(upstream, json=call).content
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(answer)

    return _serving(Handler)


def self_signed(folder, host):
    certificate, key = folder / "tls.crt", folder / "tls.key"
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", f"/CN={host}"]
    command += ["-addext", f"subjectAltName=DNS:{host}", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key
