"""Whole environments that the released `create` made, each kept as one file with placeholders for this machine."""

import hashlib
import os

from tests.released.snapshots import load, save

CREATE_FLAGS = {"compiled": (), "layer": ("--without", "kernels")}
_STATE = ".lockgen/state.json"


def _sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def record(world, name):
    files, links, programs, hashes = {}, {}, [], {}
    for file in sorted(world.prefix.rglob("*")):
        path = str(file.relative_to(world.prefix))
        # conda's Python writes its own pyvenv.cfg.
        if "__pycache__" in file.parts or (path, name) == ("pyvenv.cfg", "compiled"):
            continue
        if file.is_symlink():
            links[path] = world.with_placeholders(os.readlink(file))
        elif file.is_file():
            text = file.read_bytes().decode()
            files[path] = world.with_placeholders(text)
            programs += [path] if file.stat().st_mode & 0o100 else []
            if files[path] != text:
                hashes[_sha256(text)] = f"<sha256 of {path}>"
    for sha256, placeholder in hashes.items():
        files[_STATE] = files[_STATE].replace(sha256, placeholder)
    lines = {path: text.split("\n") for path, text in files.items()}
    save(f"environments/{name}.json", {"files": lines, "links": links, "programs": programs})


def restore(world, name):
    recorded = load(f"environments/{name}.json")
    files = {path: world.without_placeholders("\n".join(lines)) for path, lines in recorded["files"].items()}
    for path, text in list(files.items()):
        files[_STATE] = files[_STATE].replace(f"<sha256 of {path}>", _sha256(text))
    for path, text in files.items():
        (file := world.prefix / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
        file.chmod(0o755 if path in recorded["programs"] else 0o644)
    for path, target in recorded["links"].items():
        (world.prefix / path).symlink_to(world.without_placeholders(target))
