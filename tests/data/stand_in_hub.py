"""A server on loopback that answers the few requests that the hub's real client makes."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

import vqakit

COMMIT = "c0ffee" * 6 + "c0de"
# The client reads its settings on import, so it runs in a process of its own, in which only the server can be reached.
_START = """
import json, sys

def only_the_server(event, arguments):
    addresses = {"socket.connect": arguments[1:2], "socket.sendto": arguments[1:2], "socket.getaddrinfo": [arguments]}
    for address in addresses.get(event, ()):
        if tuple(address[:2]) != ("127.0.0.1", int(sys.argv[1])):
            raise PermissionError(f"not the test's server: {address}")

sys.addaudithook(only_the_server)
sys.modules["hf_xet"] = None  # compiled code, whose connections the hook would not see
import vqakit as vk
"""
_END = """
outcomes = {}
for name, arguments in json.loads(sys.argv[2]).items():
    try:
        outcomes[name] = outcome(*arguments)
    except vk.InputError as error:
        outcomes[name] = str(error)
print(json.dumps(outcomes))
"""


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        root, parts = self.server.root, unquote(urlsplit(self.path).path).strip("/").split("/")
        if parts[:2] == ["api", "datasets"] and (home := root.joinpath(*parts[2:4])).is_dir():
            if parts[5:] not in ([], ["v1"], ["video"], [COMMIT]):
                return 404, "RevisionNotFound", b""
            names = [
                {"rfilename": path.relative_to(home).as_posix(), "size": path.stat().st_size}
                for path in home.rglob("*.*")
            ]
            card = json.loads((home / "card").read_text()) if (home / "card").exists() else None
            info = {"id": "/".join(parts[2:4]), "sha": COMMIT, "siblings": names, "cardData": card}
            return 200, "", json.dumps(info).encode()
        if parts[3:5] != ["resolve", COMMIT]:
            return 404, "RepoNotFound", b""
        if parts[2] == "gated":
            return 403, "GatedRepo", b""
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            part = root.joinpath(*parts[1:3], *parts[5:]).read_bytes()[int(wanted[1]) : int(wanted[2]) + 1]
            self.server.sent_in_parts[parts[2]] += len(part)
            return 206, "", part
        if self.command == "GET":
            self.server.downloads.append("/".join(parts[2:3] + parts[5:]))
        return 200, "", root.joinpath(*parts[1:3], *parts[5:]).read_bytes()

    def do_HEAD(self):
        status, error, body = self.answer()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header(*(("X-Error-Code", error) if error else ("X-Repo-Commit", COMMIT)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


class StandInHub(ThreadingHTTPServer):
    """Each folder OWNER/NAME below `root` is a data set, and a file `card` in it is its card's data."""

    def __init__(self, root):
        pytest.importorskip("huggingface_hub")
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.downloads = root, []
        self.sent_in_parts = Counter()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def ask(self, client, cases, **settings):
        """What the function `outcome` in the code `client` gives for each case's arguments, or its refusal."""
        # Nothing is inherited that names a proxy, a token or another endpoint.
        environment = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(self.root / "cache"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
            "HOME": str(self.root),
            "NO_PROXY": "*",
            "PYTHONPATH": str(Path(vqakit.__file__).parents[1]),
        }
        command = [sys.executable, "-B", "-c", _START + client + _END, str(self.server_port), json.dumps(cases)]
        done = subprocess.run(command, env=environment | settings, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
