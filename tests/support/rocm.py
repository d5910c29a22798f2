"""A stand-in for the ROCm parts of the PyTorch index, and for ROCm's tools."""

import hashlib
import os
from urllib.parse import quote

from tests.support.wheels import LINUX, make_wheel

TRITONS = {"2.9.1": "pytorch-triton-rocm==3.5.1", "2.10.0": "triton-rocm==3.6.0", "2.13.0": "triton-rocm==3.7.1"}
VISIONS = {"2.9.1": "0.24.1", "2.10.0": "0.25.0", "2.13.0": "0.28.0"}
FOLDERS = {"rocm6.4": "2.9.1", "rocm7.0": "2.10.0", "rocm7.2": "2.13.0"}


def serve(server, folder, name, version, requires=(), **options):
    """As the real index does: an HTML page, with no upload times."""
    filename, content = make_wheel(name, version, requires, tag=LINUX, **options)
    server.put(f"/whl/{folder}/{filename}", content)
    page = f"/whl/{folder}/{name}/"
    link = f'<a href="../{quote(filename)}#sha256={hashlib.sha256(content).hexdigest()}">{filename}</a>'
    server.put(page, server.files.get(page, (b"",))[0] + link.encode(), {"Content-Type": "text/html"})


def add_torches(index, server, monkeypatch):
    """Three releases with their torchvision: for CUDA on the default index, and each in one ROCm folder."""
    monkeypatch.setenv("LOCKGEN_MIRROR", f"https://download.pytorch.org={server.root}")
    for folder, torch in FOLDERS.items():
        index.add("torch", torch, tag=LINUX)
        index.add("torchvision", VISIONS[torch], [f"torch=={torch}"], tag=LINUX)
        stated = {"torch/version.py": f"__version__ = '{torch}+{folder}'\ncuda = None\nhip = '{folder[4:]}.1'\n"}
        serve(server, folder, "torch", f"{torch}+{folder}", [TRITONS[torch]], files=stated)
        serve(server, folder, "torchvision", f"{VISIONS[torch]}+{folder}", [f"torch=={torch}"])
        serve(server, folder, *TRITONS[torch].split("=="), files={"triton/libtriton.so": "for ROCm"})


def stub_tools(folder, monkeypatch, **outputs):
    """Programs that print these texts, whatever they are asked. amd_smi stands for amd-smi."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in outputs.items():
        program = folder / name.replace("_smi", "-smi")
        program.write_text(f"#!/bin/sh\ncat <<'END'\n{text}\nEND\n")
        program.chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
