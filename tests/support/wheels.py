"""Real little wheels and sdists."""

import base64
import hashlib
import io
import tarfile
import zipfile

LINUX = "py3-none-manylinux_2_17_x86_64"


def _metadata(name, version, requires, requires_python=None):
    extras = sorted({line.split("extra == ")[1].strip("'\" ") for line in requires if "extra == " in line})
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Python: {requires_python}"] if requires_python else []
    lines += [f"Provides-Extra: {extra}" for extra in extras] + [f"Requires-Dist: {line}" for line in requires]
    return "\n".join(lines) + "\n"


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def make_wheel(name, version, requires=(), *, tag="py3-none-any", files=None, label=None, requires_python=None):
    """(file name, content). `label` goes into the file name only, as in flash-attn's wheels."""
    module = name.replace("-", "_").lower()
    info = f"{module}-{version}.dist-info"
    members = {f"{module}/__init__.py": f'__version__ = "{version}"\n', **(files or {})}
    members[f"{info}/METADATA"] = _metadata(name, version, requires, requires_python)
    members[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: false\nTag: {tag}\n"
    record = ""
    for path, content in members.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(_bytes(content)).digest()).rstrip(b"=").decode()
        record += f"{path},sha256={digest},{len(_bytes(content))}\n"
    members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as wheel:
        for path, content in members.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return f"{module}-{version}{f'+{label}' if label else ''}-{tag}.whl", buffer.getvalue()


def make_sdist(name, version, requires=(), *, files=None):
    """(file name, content) of a setuptools sdist of the old kind. `files` may replace setup.py; None drops a file."""
    module = name.replace("-", "_").lower()
    arguments = f"name={name!r}, version={version!r}, packages=[{module!r}], install_requires={list(requires)!r}"
    members = {
        f"{module}/__init__.py": f'__version__ = "{version}"\n',
        "setup.py": f"from setuptools import setup\n\nsetup({arguments})\n",
        "PKG-INFO": _metadata(name, version, requires),
        **(files or {}),
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, content in members.items():
            if content is not None:
                entry = tarfile.TarInfo(f"{module}-{version}/{path}")
                entry.size, entry.mtime = len(_bytes(content)), 1_700_000_000
                archive.addfile(entry, io.BytesIO(_bytes(content)))
    return f"{module}-{version}.tar.gz", buffer.getvalue()


def repack_installed(name):
    """(file name, content) of a pure-Python package that the tests themselves have, such as setuptools."""
    from importlib.metadata import distribution

    installed = distribution(name)
    paths = [path for path in installed.files if path.parts[0] != ".." and path.suffix != ".pyc"]
    files = {str(path): path.read_binary() for path in paths if not path.parts[0].endswith(".dist-info")}
    if entry_points := installed.read_text("entry_points.txt"):
        files[f"{name}-{installed.version}.dist-info/entry_points.txt"] = entry_points
    return make_wheel(name, installed.version, files=files)
