"""lockgen's own wheel, made from the files that are running, for machines that cannot fetch it."""

import base64
import hashlib
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import lockgen
from lockgen.runtime.files import replacing

_SHIPPED = ("env.toml", "lockgen.lock")


def own_files() -> dict[str, bytes]:
    """By path from site-packages, without RECORD."""
    package, installed = Path(lockgen.__file__).resolve().parent, distribution("lockgen")
    files = {
        f"lockgen/{file.relative_to(package)}": file.read_bytes()
        for file in package.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    if not (package / "envs").is_dir():
        # In a checkout they lie beside the package.
        for file in (file for name in _SHIPPED for file in package.parent.glob(f"envs/*/{name}")):
            files[f"lockgen/{file.relative_to(package.parent)}"] = file.read_bytes()
    texts = {name: installed.read_text(name) or "" for name in ("METADATA", "entry_points.txt")}
    texts["WHEEL"] = "Wheel-Version: 1.0\nGenerator: lockgen\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    info = {f"{_stem()}.dist-info/{name}": text.encode() for name, text in texts.items()}
    return dict(sorted(files.items())) | info


def own_wheel(folder: Path) -> Path:
    """The same files give the same bytes, so a container's layer cache holds."""
    files, record = own_files(), f"{_stem()}.dist-info/RECORD"
    rows = [f"{path},sha256={_digest(content)},{len(content)}\n" for path, content in files.items()]
    files[record] = "".join([*rows, f"{record},,\n"]).encode()
    wheel = folder / f"{_stem()}-py3-none-any.whl"
    with replacing(wheel) as draft, zipfile.ZipFile(draft, "w") as archive:
        for path, content in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel


def _stem() -> str:
    return f"lockgen-{distribution('lockgen').version}"


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
