"""Where alerts arrive: a webhook and a mail server, on loopback."""

import email
import email.policy
import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

TOKEN = "T0kenOfTheHook"


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.tries += 1
        status = server.status if server.awake.is_set() else 503
        server.awake.wait()
        if status == 200:
            server.received.append(body)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook():
    """It answers with `status`, and not at all while `awake` is cleared."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hook) as server:
        server.received, server.tries, server.status, server.awake = [], 0, 200, threading.Event()
        server.url = f"json://127.0.0.1:{server.server_port}/{TOKEN}"
        server.awake.set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.awake.set()
            server.shutdown()


class _Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"


@contextmanager
def mailbox():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    box = _Mailbox()
    box.url = f"mailto://127.0.0.1:{port}?from=loadbay@example.com&to=ops@example.com"
    server = Controller(box, hostname="127.0.0.1", port=port, server_hostname="localhost")
    server.start()
    try:
        yield box
    finally:
        server.stop()
