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

from support import eventually, free_port, is_listening, program, running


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


@contextmanager
def nginx(folder, upstream):
    """With TLS, under a path, and otherwise as it comes: it buffers, and speaks HTTP/1.1."""
    certificate, key = self_signed(folder, "localhost")
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
        http {{
            access_log off; {" ".join(f"{name}_temp_path {name};" for name in temporary)}
            server {{
                listen 127.0.0.1:{(port := free_port())} ssl;
                ssl_certificate {certificate}; ssl_certificate_key {key};
                location /study/ {{ proxy_pass {upstream}/; }}
            }}
        }}""")
    with running(program("nginx", ".tools/nginx"), "-p", folder, "-c", "nginx.conf"):
        eventually(lambda: is_listening(port))
        yield f"https://localhost:{port}/study", certificate


def self_signed(folder, host):
    certificate, key = folder / "tls.crt", folder / "tls.key"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={host}"]
    command += ["-addext", f"subjectAltName=DNS:{host}", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key
