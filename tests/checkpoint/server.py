"""A loopback stand-in for the Hub and for OpenAI's host, which misbehaves on request."""

import base64
import hashlib
import http.server
import threading

from tests.checkpoint.folders import HTML_PAGE


class Host(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}  # path -> bytes
        self.faults = {}  # file name -> what goes wrong in each of its next answers
        self.requests = []  # (file name, first byte asked for)
        self.checksums = True
        self.stalling, self.released = threading.Event(), threading.Event()

    def add(self, prefix, folder):
        self.files |= {f"/{prefix}/{path.name}": path.read_bytes() for path in folder.iterdir()}

    def starts(self, name):
        return [start for asked, start in self.requests if asked == name]

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        host, path, name = self.server, self.path.removeprefix("/storage"), self.path.rpartition("/")[2]
        body = host.files.get(path)
        # The Hub sends a large file's checksum with a redirect to storage, whose own tag is something else.
        if body and name.endswith(".safetensors") and path == self.path:
            checksum = {"X-Linked-ETag": f'"{hashlib.sha256(body).hexdigest()}"'} if host.checksums else {}
            return self.answer(302, {"Location": f"/storage{path}", **checksum})
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        host.requests.append((name, start))
        fault = host.faults[name].pop(0) if host.faults.get(name) else None
        if body is None or isinstance(fault, int):
            return self.answer(fault or 404, {})
        if fault in ("page", "unlabelled page"):
            return self.answer(200, {"Content-Type": "text/html"} if fault == "page" else {}, HTML_PAGE)
        if start >= len(body):
            return self.answer(416, {})
        start = 0 if fault == "no ranges" else start
        headers = self.checksum_headers(body, start) if host.checksums else {}
        if fault == "flip":
            body = body[:-1] + bytes([body[-1] ^ 1])
        return self.answer(206 if start else 200, headers, body[start:], fault)

    def checksum_headers(self, body, start):
        git_id = hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
        md5 = base64.b64encode(hashlib.md5(body).digest()).decode()
        tag = "f" * 64 if self.path.startswith("/storage") else git_id
        return {"ETag": f'"{tag}"', "x-ms-blob-content-md5" if start else "Content-MD5": md5}

    def answer(self, status, headers, body=b"", fault=None):
        self.send_response(status)
        for key, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(key, value)
        self.end_headers()
        sent = {"drop": 70_000, "stall": 70_000, "silence": 0}.get(fault, len(body))
        self.wfile.write(body[:sent])
        if fault in ("stall", "silence"):
            self.server.stalling.set()
            self.server.released.wait(60)
            self.wfile.write(body[sent:])

    def log_message(self, *args):
        pass
