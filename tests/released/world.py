"""An index, a conda channel, a wheel host and a git repository on this machine, with the same bytes in every run."""

import gzip
import hashlib
import io
import json
import os
import platform
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from tests.released.snapshots import DATA, PYTHON
from tests.support.channel import ToyChannel
from tests.support.cli import Result, run_lockgen
from tests.support.repositories import commit, write_files
from tests.support.wheels import LINUX, make_sdist, make_wheel

TARGET = ("--python", "3.11", "--glibc", "2.35", "--gpu", "H100", "--driver", "550")
NAMES = ("sources", "variant", "layer", "compiled")
"""The specs in `data/envs`."""
SITE = "lib/python3.11/site-packages"
BASE_PYTHON = Path(sys._base_executable).resolve()
IMAGE = "registry.example/torch:1"
# Both are mirrored to this machine.
WHEELS, REPOSITORIES = "https://wheels.example", "https://git.example"

needs_the_locked_python = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the locks are for Python 3.11")

# conda's Python: the tests' own interpreter, found at run time so that the package's hash is the same everywhere.
_PYTHON = """#!/bin/bash
python=$(readlink -f "$(command -v toy-python)")
settings=${0%/bin/*}/pyvenv.cfg
[ -f "$settings" ] || printf 'home = %s\\ninclude-system-site-packages = false\\n' "${python%/*}" > "$settings"
exec -a "$0" "$python" "$@"
"""
BACKEND = """
import zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    name, info = "kernels-1.0-py3-none-linux_x86_64.whl", "kernels-1.0.dist-info"
    files = {
        "kernels/__init__.py": "",
        f"{info}/METADATA": "Metadata-Version: 2.1\\nName: kernels\\nVersion: 1.0\\nRequires-Dist: torch\\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: py3-none-linux_x86_64\\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(f"{wheel_directory}/{name}", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(zipfile.ZipInfo(path), text)
    return name
"""
_CATALOGUE = """
forget = ["torch"]
torch = [
    {{ version = "2.5.1", cuda = "12.4", cxx11_abi = false, gpu_archs = [80, 90], glibc = "2.17" }},
    {{ version = "2.6.0", cuda = "12.4", cxx11_abi = false, gpu_archs = [80, 90], glibc = "2.17" }},
    {{ version = "2.8.0", cuda = "13.0", cxx11_abi = true, gpu_archs = [80, 90], glibc = "2.17" }},
]
variant = [{{ torch = "2.8", name = "cu126", cxx11_abi = true, gpu_archs = [80, 90] }}]
package = [{{ name = "kernels", links_torch = true, requires = ["torch"], build = {{ files = 2 }} }}]
wheel = [{{ package = "kernels", url = "{wheels}", files = [{{ name = "{filename}", sha256 = "{sha256}" }}] }}]
bound = [{{ package = "server", versions = "<2", dependency = "models", requires = "<5" }}]

[[image]]
reference = "{image}"
python = "3.11"
glibc = "2.35"
torch = "2.5.0a0+abc1234"
cuda = "12.4"
cxx11_abi = true
has_nvcc = true
packages = {{ models = "4.0" }}
"""


def project(name, *requires):
    backend = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
    return f'{backend}[project]\nname = "{name}"\nversion = "1.0"\ndependencies = {json.dumps(requires)}\n'


def wheel(name, version, requires=(), **options):
    """Not compressed, since the bytes would depend on the zlib."""
    filename, content = make_wheel(name, version, requires, **options)
    with zipfile.ZipFile(io.BytesIO(content)) as packed, zipfile.ZipFile(buffer := io.BytesIO(), "w") as stored:
        for path in packed.namelist():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100644 << 16
            stored.writestr(entry, packed.read(path))
    return filename, buffer.getvalue()


def sdist(name, version, requires, files):
    filename, content = make_sdist(name, version, requires, files=files)
    with gzip.GzipFile(fileobj=(buffer := io.BytesIO()), mode="wb", compresslevel=0, mtime=0) as stored:
        stored.write(gzip.decompress(content))
    return filename, buffer.getvalue()


def torch_files(version, cuda):
    return {"torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n", "torch/cuda.py": ""}


class World:
    """`kernels` is an extension with an sdist and a wheel for torch 2.5; `server` pins torch and needs `models`."""

    def __init__(self, root, index, server, catalogue_rows, monkeypatch):
        self.root, self.index, self.server = root, index, server
        self.prefix, self._monkeypatch = root / "env", monkeypatch
        self._list_packages()
        self._list_conda_packages()
        filename, content = wheel(
            "kernels", "1.0", ["torch"], tag="cp311-cp311-linux_x86_64", label="cu12torch2.5cxx11abiFALSE"
        )
        server.put(f"/wheels/{filename}", content)
        sha256 = hashlib.sha256(content).hexdigest()
        catalogue_rows(_CATALOGUE.format(wheels=WHEELS, filename=filename, sha256=sha256, image=IMAGE))
        mirrors = {
            WHEELS: f"{server.root}/wheels",
            REPOSITORIES: (root / "git").as_uri(),
            "https://download.pytorch.org/whl": f"{server.root}/whl",
        }
        tools = write_files(root / "tools", {"nvidia-smi": "#!/bin/sh\n", "nvcc": "#!/bin/sh\n"})
        for tool in tools.iterdir():
            tool.chmod(0o755)
        (tools / "toy-python").symlink_to(BASE_PYTHON)
        variables = {
            "LOCKGEN_MIRROR": " ".join(f"{prefix}={url}" for prefix, url in mirrors.items()),
            "LOCKGEN_RETRIES": "0",
            "CONDA_CHANNEL_ALIAS": server.root,
            "PATH": f"{tools}:/usr/bin:/bin",
            # Whatever escapes the mirrors ends here.
            **dict.fromkeys(("https_proxy", "HTTPS_PROXY"), server.root),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1"),
            **dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2024-01-01T00:00:00Z"),
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        conda = ("CONDA_EXE", "MAMBA_EXE", "MAMBA_ROOT_PREFIX", "CONDA_ENVS_PATH", "CONDA_ENVS_DIRS")
        for name in (*conda, "LD_LIBRARY_PATH", "PYTHONPATH", "CUDA_HOME", "CUDA_PATH", "GITHUB_ACTIONS"):
            monkeypatch.delenv(name, raising=False)

    def _list_packages(self):
        def add(name, *arguments, **options):
            self.index.add_file(name, *wheel(name, *arguments, **options))

        for version, cuda in (("2.5.1", "12.4"), ("2.6.0", "12.4"), ("2.8.0", "13.0")):
            add("torch", version, tag=LINUX, files=torch_files(version, cuda))
        add("server", "1.0", ["torch==2.5.1", "models>=4"], tag=LINUX)
        add("server", "2.0", ["torch==2.6.0", "models>=4"], tag=LINUX)
        for release in ("models 4.0", "models 5.0", "setuptools 80.0", "wheel 0.45.0", "ninja 1.0"):
            add(*release.split())
        backend = '[build-system]\nrequires = ["torch"]\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        files = {"setup.py": None, "backend.py": BACKEND, "pyproject.toml": backend, "kernels.cu": ""}
        self.index.add_file("kernels", *sdist("kernels", "1.0", ["torch"], files))
        filename, content = wheel("far", "1.0")
        self.server.put(f"/wheels/{filename}", content)
        filename, content = wheel("torch", "2.8.0+cu126", tag=LINUX)
        url = f"{self.server.put(f'/whl/{filename}', content)}#sha256={hashlib.sha256(content).hexdigest()}"
        self.server.put("/whl/cu126/torch/", f'<a href="{url}">{filename}</a>'.encode(), {"Content-Type": "text/html"})

    def _list_conda_packages(self):
        channel = ToyChannel(self.server)
        channel.add("python", "3.11.9", files={"bin/python": _PYTHON, f"{SITE}/README.txt": "Packages go here.\n"})
        info = "codec-1.0.dist-info"
        codec = {
            "codec/__init__.py": "\n",
            f"{info}/METADATA": "Metadata-Version: 2.1\nName: codec\nVersion: 1.0\n",
            f"{info}/INSTALLER": "conda\n",
        }
        codec[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*codec, f"{info}/RECORD"])
        channel.add("codec", "1.0", ["python >=3.10"], files={f"{SITE}/{path}": text for path, text in codec.items()})
        channel.add("pip", "1.0")
        channel.add("libstdcxx-ng", "14.1")
        channel.add_compilers(["12.4", "12.6"])
        for library in ("cublas", "curand", "cusolver", "cusparse"):
            channel.add(f"lib{library}-dev", "12.4")

    def add_projects(self):
        """What the spec `sources` names besides wheels."""
        commit(self.root / "git/trainer", {"python/pyproject.toml": project("trainer", "models")})
        projects = {"mine/pyproject.toml": project("mine", "server"), "plain/pyproject.toml": project("plain")}
        write_files(self.root / "projects", projects)

    def venv(self, name, *wheels):
        """An environment that lockgen did not make."""
        venv.create(self.root / name, symlinks=True)
        for _, content in wheels:
            zipfile.ZipFile(io.BytesIO(content)).extractall(next((self.root / name).glob("lib/*/site-packages")))
        return self.root / name

    def enter_image(self):
        """A venv on PATH stands in for the container."""
        version = "2.5.0a0+abc1234"
        image = self.venv("image", wheel("torch", version, files=torch_files(version, "12.4")), wheel("models", "4.0"))
        self._monkeypatch.setenv("PATH", str(image / "bin"), prepend=os.pathsep)

    def with_placeholders(self, text):
        for placeholder, value in self._places().items():
            text = text.replace(value, placeholder)
        return text

    def without_placeholders(self, text):
        for placeholder, value in self._places().items():
            text = text.replace(placeholder, value)
        return text

    def _places(self):
        places = {"<root>": self.root, "<home>": Path.home(), "<index>": self.index.root, "<server>": self.server.root}
        places |= {"<python>": BASE_PYTHON, "<python folder>": BASE_PYTHON.parent}
        places |= {"version_info = <version>": f"version_info = {platform.python_version()}"}
        return {placeholder: str(value) for placeholder, value in places.items()}

    def copy(self, name):
        """A released spec and its lock in ./envs, with what they need around them."""
        if name == "sources":
            self.add_projects()
        if name == "layer":
            self.enter_image()
        return shutil.copytree(DATA / "envs" / name, self.root / "envs" / name)

    def run(self, *words, status=0, stdin=""):
        if sys.executable == PYTHON:
            return run_lockgen(*words, status=status, stdin=stdin)
        command = [PYTHON, "-m", "lockgen", *map(str, words)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        result = Result(done.returncode, done.stdout, done.stderr)
        assert status is None or result.status == status, f"exit {result.status}\n{result.text}"
        return result
