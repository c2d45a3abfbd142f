"""A stand-in for Hugging Face on loopback, whose downloads go wrong on request."""

import hashlib
import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import safetensors.torch
import timm

from tpmil.pipeline.extract import ExtractJob

ARCHITECTURE = "test_resnet"


@dataclass(frozen=True)
class QueuedExtraction(ExtractJob):
    """A job that needs an encoder. It is here so that a worker process can import it."""

    @property
    def key(self):
        return self.recipe.encoder


class Hub(ThreadingHTTPServer):
    """Every repository holds the same tiny encoder. A request for its weights meets `fault`.

    | fault    | The server                                                     |
    | error    | answers 503                                                    |
    | silence  | never answers                                                  |
    | stall    | sends half of the file, and then nothing                       |
    | cut      | sends half of the file, and hangs up                           |
    | unmarked | does the same without giving a length, so that it seems to end |
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.weights = safetensors.torch.save(timm.create_model(ARCHITECTURE).state_dict())
        self.fault = None
        self.hanging, self.mended = threading.Event(), threading.Event()

    def fail(self, fault):
        self.fault, self.hanging, self.mended = fault, threading.Event(), threading.Event()

    def mend(self):
        self.fault = None
        self.mended.set()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        if self.path.endswith("/config.json"):
            self._send(json.dumps({"architecture": ARCHITECTURE}).encode())
        elif not self.path.endswith("/model.safetensors"):
            self.send_error(404)
        elif hub.fault == "error":
            self.send_response(503)
            self.send_header("Retry-After", "0")
            self.end_headers()
        elif hub.fault == "silence":
            self._hang()
        else:
            self._send(hub.weights, hub.fault if self.command == "GET" else None)

    do_HEAD = do_GET

    def _send(self, body, fault=None):
        self.send_response(200)
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        if fault != "unmarked":
            self.send_header("Content-Length", str(len(body)))
        with suppress(ConnectionError):  # A client that was cancelled has hung up.
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body[: len(body) // 2] if fault else body)
        if fault == "stall":
            self._hang()

    def _hang(self):
        self.server.hanging.set()
        self.server.mended.wait()

    def log_message(self, *_):
        pass
