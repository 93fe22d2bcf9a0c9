"""A chat endpoint on loopback, whose replies a test decides."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

IMAGE_TOKENS = 85


def completion(content="yes", finish="stop", logprobs=None, **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content, **message}}
    if logprobs:
        choice["logprobs"] = {"content": [{"token": "t", "logprob": value} for value in logprobs]}
    return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 2}}


def error(status, message, headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers or {}


class Request:
    def __init__(self, handler):
        self.path, self.handler = handler.path, handler
        self.headers = {name.lower(): value for name, value in handler.headers.items()}
        self.body = json.loads(handler.rfile.read(int(self.headers["content-length"])))
        content = self.body["messages"][-1]["content"]
        parts = [{"text": content}] if isinstance(content, str) else content
        self.text = "".join(part.get("text", "") for part in parts)
        self.images = [part["image_url"]["url"] for part in parts if "image_url" in part]


class Server(ThreadingHTTPServer):
    """`reply` maps a Request to text, a completion, or (status, body, headers)."""

    daemon_threads, request_queue_size = True, 256

    def __init__(self, reply=lambda request: "yes", *, remember=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reply, self.requests, self.remember = reply, [], remember
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        request = Request(self)
        if self.server.remember:
            self.server.requests.append(request)
        outcome = self.server.reply(request)
        if isinstance(outcome, str):
            outcome = completion(outcome)
            outcome["usage"]["prompt_tokens"] += IMAGE_TOKENS * len(request.images)
        status, body, headers = outcome if isinstance(outcome, tuple) else (200, outcome, {})
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in ({"Content-Type": "application/json", "Content-Length": len(content)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
