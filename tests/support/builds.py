"""A toy torch, and a toy extension that the real gcc and ninja compile against it."""

import shutil
import sysconfig
from pathlib import Path

from tests.support.wheels import make_wheel

_BACKEND = """
import json, os, pathlib, subprocess, zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    import torch

    build = pathlib.Path("build/temp")
    build.mkdir(parents=True, exist_ok=True)
    sources = sorted(pathlib.Path().absolute().glob("*.c"))
    include = pathlib.Path(torch.__file__).parent / "include"
    compile = f"$$CC -fPIC -MMD -MF $out.d -I{include} $$CFLAGS -c $in -o $out"
    rules = [f"rule cc\\n  command = sh ../../before.sh $out && {compile}\\n  depfile = $out.d\\n  deps = gcc"]
    rules += [f"build {source.stem}.o: cc {source}" for source in sources]
    (build / "build.ninja").write_text("\\n".join(rules) + "\\n")
    subprocess.run(["ninja", "-v", "-j", os.environ["MAX_JOBS"]], cwd=build, check=True)
    objects = [build / f"{source.stem}.o" for source in sources]
    subprocess.run([os.environ["CC"], "-shared", *objects, "-o", build / "libtoy.so"], check=True)
    name, info = "toy-1.0-py3-none-linux_x86_64.whl", "toy-1.0.dist-info"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        wheel.write("toy.py", "toy/__init__.py")
        wheel.write(build / "libtoy.so", "toy/libtoy.so")
        wheel.writestr("toy/variables.json", json.dumps(dict(os.environ)))
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: toy\\nVersion: 1.0\\nRequires-Dist: torch\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: py3-none-linux_x86_64\\n")
        wheel.writestr(f"{info}/RECORD", "".join(f"{path},,\\n" for path in [*wheel.namelist(), f"{info}/RECORD"]))
    return name
"""

TOY_EXTENSION = {
    "pyproject.toml": (
        '[build-system]\nrequires = ["torch"]\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        '[project]\nname = "toy"\nversion = "1.0"\ndependencies = ["torch"]\n'
    ),
    "backend.py": _BACKEND,
    "before.sh": "",
    "a.c": "#include <version.h>\nint built_for(void) { return TORCH_MINOR; }\n",
    "b.c": "#include <version.h>\nint answer(void) { return 42; }\n",
    "toy.py": 'import ctypes, os\nlibrary = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libtoy.so"))\n',
}
"""`before.sh` runs ahead of each compiler, with the object's name as $1."""


def toy_torch_files(version):
    return {"torch/include/version.h": f"#define TORCH_MINOR {version.split('.')[1]}\n"}


def add_build_tools(index):
    """List setuptools, a `wheel` that it no longer needs, and the tests' own ninja."""
    index.add_real("setuptools")
    index.add("wheel", "0.45.0")
    ninja = shutil.which("ninja", path=sysconfig.get_path("scripts"))
    script = {"ninja-1.0.data/scripts/ninja": f'#!/bin/sh\nexec "{ninja}" "$@"\n'}
    index.add_file("ninja", *make_wheel("ninja", "1.0", files=script))


def write_project(folder: Path, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder
