"""An HTTP server on loopback that serves a folder, and misbehaves on request."""

import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers.get("Range")))
        if server.login and self.headers.get("Authorization") != server.login:
            return self.answer(401, b"")
        fault = server.faults.pop(0) if server.faults else None
        file = server.folder / self.path.lstrip("/")
        if not file.is_file():
            return self.answer(404, b"")
        if fault == "page":
            return self.answer(200, b"<html>Please log in</html>", {"Content-Type": "text/html"})
        content = file.read_bytes()
        if not self.headers.get("Range") or fault == "ignore range":
            return self.answer(200, content, cut=fault == "cut")
        start, size = int(self.headers["Range"][6:-1]), len(content)
        if start >= size:
            return self.answer(416, b"", {"Content-Range": f"bytes */{size}"})
        headers = {"Content-Range": f"bytes {start}-{size - 1}/{size}"}
        return self.answer(206, content[start:], headers, cut=fault == "cut")

    def answer(self, status, body, headers=None, cut=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        body = body[: len(body) // 2] if cut else body
        with suppress(ConnectionError):
            for start in range(0, len(body), 1 << 16):
                self.wfile.write(body[start : start + (1 << 16)])
                time.sleep(self.server.pause)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve(folder, handler=Handler):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.folder, server.faults, server.requests, server.pause = folder, [], [], 0
    server.login, server.is_mirror = None, False
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
