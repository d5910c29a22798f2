"""A conda channel on a loopback server, with real little packages."""

import hashlib
import io
import json
import tarfile
from datetime import datetime, timezone


class ToyChannel:
    """Serves a channel's place on `server`. Set CONDA_CHANNEL_ALIAS to `server.root` to use it."""

    def __init__(self, server, name="conda-forge"):
        self.server, self.name = server, name
        self._records = {"linux-64": {}, "noarch": {}}
        self._publish()

    def add(self, name, version, depends=(), *, files=None, constrains=(), uploaded="2024-01-01", subdir="linux-64"):
        """List a package, and return its path on the server. Files under bin/ can be run."""
        files = files or {f"share/{name}.txt": version}
        day = datetime.fromisoformat(uploaded).replace(tzinfo=timezone.utc)
        record = {
            "name": name,
            "version": version,
            "build": "0",
            "build_number": 0,
            "subdir": subdir,
            "depends": list(depends),
            "constrains": list(constrains),
            "timestamp": int(day.timestamp() * 1000),
        }
        paths = [
            {"_path": path, "path_type": "hardlink", "sha256": _sha256(text.encode()), "size_in_bytes": len(text)}
            for path, text in files.items()
        ]
        info = {"info/index.json": record, "info/paths.json": {"paths": paths, "paths_version": 1}}
        content = _archive({path: json.dumps(value) for path, value in info.items()} | files)
        filename = f"{name}-{version}-0.tar.bz2"
        hashes = {"sha256": _sha256(content), "md5": hashlib.md5(content).hexdigest(), "size": len(content)}
        self._records.setdefault(subdir, {})[filename] = record | hashes
        self._publish()
        self.server.put(f"/{self.name}/{subdir}/{filename}", content)
        return f"/{self.name}/{subdir}/{filename}"

    def add_compilers(self, nvccs=()):
        """A gcc that is this machine's under conda's names, and nvccs that only tell their version."""
        tools = ("gcc", "g++")
        files = {f"bin/x86_64-conda-linux-gnu-{name}": f'#!/bin/sh\nexec /usr/bin/{name} "$@"\n' for name in tools}
        self.add("gxx_linux-64", "12.4.0", ["sysroot_linux-64"], files=files)
        for glibc in ("2.17", "2.28", "2.34"):
            self.add("sysroot_linux-64", glibc)
        for cuda in nvccs:
            self.add("cuda-version", cuda)
            pin = [f"cuda-version {cuda}.*"]
            self.add("cuda-nvcc", f"{cuda}.1", pin, files={"bin/nvcc": f"#!/bin/sh\necho release {cuda}\n"})
            header = {"targets/x86_64-linux/include/cuda_runtime.h": f"// {cuda}\n"}
            self.add("cuda-cudart-dev", f"{cuda}.1", pin, files=header)

    def _publish(self):
        for subdir, records in self._records.items():
            repodata = {"info": {"subdir": subdir}, "packages": records, "packages.conda": {}}
            self.server.put(f"/{self.name}/{subdir}/repodata.json", json.dumps(repodata).encode())


def _sha256(content):
    return hashlib.sha256(content).hexdigest()


def _archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(text.encode()), 0o755 if path.startswith("bin/") else 0o644
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()
