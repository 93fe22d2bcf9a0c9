"""hf:// addresses, through the real client and a server on loopback that speaks the few requests it makes."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from tests.data import layouts as files

COMMIT = "c0ffee" * 6 + "c0de"
# The client reads its settings on import, so it runs in a process of its own, in which only the server can be reached.
CLIENT = """
import json, sys

def only_the_server(event, arguments):
    addresses = {"socket.connect": arguments[1:2], "socket.sendto": arguments[1:2], "socket.getaddrinfo": [arguments]}
    for address in addresses.get(event, ()):
        if tuple(address[:2]) != ("127.0.0.1", int(sys.argv[1])):
            raise PermissionError(f"not the test's server: {address}")

sys.addaudithook(only_the_server)
sys.modules["hf_xet"] = None  # compiled code, whose connections the hook would not see
import vqakit as vk

outcomes = {}
for name, (address, split) in json.loads(sys.argv[2]).items():
    try:
        data = vk.load("hf://datasets/" + address, split=split)
        colours = [data.image(image_id).getpixel((0, 0)) for image_id in data.rows["image_id"]]
        outcomes[name] = {"ids": data.rows["question_id"].tolist(), "colours": colours}
    except vk.InputError as error:
        outcomes[name] = str(error)
print(json.dumps(outcomes))
"""
CASES = {
    "split": ("lab/vqa", "val"),
    "cached": ("lab/vqa@v1", "validation"),
    "one shard": ("lab/vqa/data/validation-00001-of-00002.parquet", None),
    "no split": ("lab/vqa", None),
    "subsets": ("lab/subsets", "val"),
    "subset": ("lab/subsets/a", None),
    "script": ("lab/script", None),
    "unknown": ("lab/unknown", None),
    "absolute": ("lab/absolute", None),
    "all subsets": ("lab/subjects/*", None),
    "images apart": ("lab/apart/val_instructions", None),
}


def handler(root, downloads):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            parts = unquote(urlsplit(self.path).path).strip("/").split("/")
            status, body = 200, b""
            if parts[:2] == ["api", "datasets"] and (home := root.joinpath(*parts[2:4])).is_dir():
                names = [{"rfilename": path.relative_to(home).as_posix()} for path in home.rglob("*.*")]
                body = json.dumps({"id": "/".join(parts[2:4]), "sha": COMMIT, "siblings": names}).encode()
            elif parts[3:5] == ["resolve", COMMIT]:
                body = root.joinpath(*parts[1:3], *parts[5:]).read_bytes()
                downloads.extend(["/".join(parts[2:3] + parts[5:])] * (self.command == "GET"))
            else:
                status = 404
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    return Hub


@pytest.fixture(scope="module")
def fetched(tmp_path_factory):
    pytest.importorskip("huggingface_hub")
    root, downloads = tmp_path_factory.mktemp("hub"), []
    files.write_shards(root / "lab/vqa/data")
    files.write_table(root / "lab/vqa/data/test-00000-of-00001.parquet", files.hub_records()[:1])
    files.write_shards(root / "lab/subsets/a")
    files.write_shards(root / "lab/subsets/b")
    shard, rows = "val-00000-of-00001.parquet", files.hub_records()
    files.write_table(root / "lab/subjects/art" / shard, rows[:3])
    files.write_table(root / "lab/subjects/math" / shard, rows[3:])
    images = [{"id": row["image_id"], "image": row.pop("image")} for row in rows]
    files.write_table(root / "lab/apart/val_instructions" / shard, rows)
    files.write_table(root / "lab/apart/val_images" / shard, images)
    files.write(root / "lab/script/script.py", "raise SystemExit")
    private = files.write(root / "private.png", files.png(9))
    files.write_table(root / "lab/absolute/rows.parquet", [{"question": "Why?", "image": str(private)}])
    with ThreadingHTTPServer(("127.0.0.1", 0), handler(root, downloads)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # Nothing is inherited that names a proxy, a token or another endpoint.
        environment = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(root / "cache"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
            "HOME": str(root),
            "NO_PROXY": "*",
        }
        command = [sys.executable, "-B", "-c", CLIENT, str(server.server_port), json.dumps(CASES)]
        client = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        server.shutdown()
    assert client.returncode == 0, client.stderr
    return json.loads(client.stdout), downloads


@pytest.mark.parametrize(
    ("case", "start"),
    [("split", 0), ("cached", 0), ("subset", 0), ("one shard", 3), ("all subsets", 0), ("images apart", 0)],
)
def test_shards_are_fetched_with_their_images(fetched, case, start):
    assert fetched[0][case] == {"ids": files.IDS[start:], "colours": list(map(list, files.TRUE_COLOURS[start:]))}


def test_only_what_is_asked_for_is_fetched_and_only_once(fetched):
    shards = [f"{folder}/validation-0000{n}-of-00002.parquet" for folder in ("vqa/data", "subsets/a") for n in (0, 1)]
    folders = ("subjects/art", "subjects/math", "apart/val_images", "apart/val_instructions")
    assert fetched[1] == [*shards, "absolute/rows.parquet", *(f"{name}/val-00000-of-00001.parquet" for name in folders)]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("no split", "one of: val, test"),
        ("subsets", "Add one to the address: a, b"),
        ("script", "Loader scripts are never run"),
        ("unknown", "Cannot fetch hf://datasets/lab/unknown"),
        ("absolute", "has no images"),
    ],
)
def test_refusals(fetched, case, message):
    assert message in fetched[0][case]
