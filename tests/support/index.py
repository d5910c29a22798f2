"""A package index and file server on loopback, which can be told to misbehave."""

import hashlib
import json
import re
import threading
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

from packaging.utils import canonicalize_name

from tests.support.wheels import make_sdist, make_wheel, repack_installed

_repacked = cache(repack_installed)


class LoopbackIndex:
    """`url` is the simple index; `root` serves whatever was `put`."""

    used_ports = None
    """A folder. Tests share a cache that goes by URL, so no two of their servers may get the same port."""

    def __init__(self):
        self.projects = {}
        self.files = {}
        self.requests = []
        """(method, path, headers) of each request."""
        self.authorization = None
        """If set, the Authorization header that every request must carry."""
        self.html_only = False
        self.lacks = set()
        """What this server does without: "upload-time", "hashes", "size" or "ranges"."""
        self._faults = []
        self._closing = threading.Event()
        self._server = self._on_unused_port()
        self._server.index = self
        self._server.handle_error = lambda *_: None
        self._server.socket.listen(128)
        self.root = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.root}/simple"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def _on_unused_port(self):
        while True:
            server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
            with suppress(FileExistsError):
                if self.used_ports:
                    (self.used_ports / str(server.server_port)).touch(exist_ok=False)
                return server
            server.server_close()

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def put(self, path, content, headers=None):
        """Serve bytes at a path (with its query, if any), and return the address."""
        self.files[path] = (content, headers or {})
        return self.root + quote(path, safe="/?=&")

    def add_file(self, name, filename, content, *, uploaded="2024-01-01", yanked=False, requires_python=None):
        """List a file, and return its sha256."""
        sha256 = hashlib.sha256(content).hexdigest()
        self.projects.setdefault(canonicalize_name(name), {})[filename] = {
            "filename": filename,
            "url": self.put(f"/files/{filename}", content),
            "hashes": {"sha256": sha256},
            "size": len(content),
            "upload-time": f"{uploaded}T00:00:00Z",
            "requires-python": requires_python,
            "yanked": yanked,
        }
        return sha256

    def add(self, name, version, requires=(), *, uploaded="2024-01-01", yanked=False, **options):
        """List a wheel; `options` are `make_wheel`'s."""
        wheel = make_wheel(name, version, requires, **options)
        python = options.get("requires_python")
        return self.add_file(name, *wheel, uploaded=uploaded, yanked=yanked, requires_python=python)

    def add_sdist(self, name, version, requires=(), *, uploaded="2024-01-01", files=None):
        return self.add_file(name, *make_sdist(name, version, requires, files=files), uploaded=uploaded)

    def add_real(self, *names):
        """List pure-Python packages that the tests have installed: `add_real("setuptools")` lets sdists build."""
        for name in names:
            self.add_file(name, *_repacked(name), uploaded="2020-01-01")

    def fail(self, part, fault, times=None):
        """Answer paths that hold `part` with a status code, (status, body, headers), "cut", "corrupt", "stall" or
        "slow"; by default for good."""
        self._faults.append([part, fault, times])

    def heal(self):
        self._faults.clear()

    def _fault_for(self, path):
        for entry in self._faults:
            part, fault, times = entry
            if part in path and times != 0:
                entry[2] = times and times - 1
                return fault
        return None

    def _find(self, path, accept):
        match = re.fullmatch(r"/simple/([^/]+)/", path)
        if not (match and match[1] in self.projects):
            return self.files.get(path)
        listed = self.projects[match[1]].values()
        files = [{"hashes": {}} | {key: file[key] for key in file.keys() - self.lacks} for file in listed]
        if "json" in accept and not self.html_only:
            page = {"meta": {"api-version": "1.1"}, "name": match[1], "versions": [], "files": files}
            return json.dumps(page).encode(), {"Content-Type": "application/vnd.pypi.simple.v1+json"}
        urls = [each["url"] + "".join(f"#{kind}={value}" for kind, value in each["hashes"].items()) for each in files]
        links = [f'<a href="{url}">{each["filename"]}</a>' for url, each in zip(urls, files, strict=True)]
        return f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>".encode(), {"Content-Type": "text/html"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        index, path = self.server.index, unquote(self.path)
        index.requests.append((self.command, path, dict(self.headers)))
        fault = index._fault_for(path)
        found = index._find(path, self.headers.get("Accept", ""))
        if index.authorization and self.headers.get("Authorization") != index.authorization:
            fault = 401
        if fault == "stall":
            index._closing.wait(60)
            self.close_connection = True
        elif isinstance(fault, tuple):
            self._send(*fault)
        elif isinstance(fault, int) or found is None:
            self._send(fault if isinstance(fault, int) else 404, b"", {})
        else:
            self._send_file(*found, fault)

    do_HEAD = do_GET

    def _send_file(self, content, headers, fault):
        if fault == "corrupt":
            middle = len(content) // 3
            content = content[:middle] + bytes([content[middle] ^ 0xFF]) + content[middle + 1 :]
        status, headers = 200, {"Accept-Ranges": "bytes", **headers}
        if fault == "slow":
            self.server.index._closing.wait(0.6)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if "ranges" in self.server.index.lacks:
            del headers["Accept-Ranges"]
        elif wanted and int(wanted[1]) >= len(content):
            status, content = 416, b""
        elif wanted and self.headers.get("If-Range") in (None, headers.get("ETag")):
            first, last = int(wanted[1]), min(int(wanted[2] or len(content)), len(content) - 1)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
            status, content = 206, content[first : last + 1]
        self._send(status, content, headers, cut=fault == "cut")

    def _send(self, status, content, headers, cut=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if cut else content)
        self.close_connection = self.close_connection or cut
