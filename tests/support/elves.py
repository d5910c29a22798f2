"""Little shared libraries from gcc, with real torch symbols' names, and environments that hold them."""

import io
import random
import subprocess
import sys
import tempfile
import venv
import zipfile
from functools import cache
from pathlib import Path

from tests.support.wheels import LINUX, make_wheel

ALWAYS = "_ZN3c1019UndefinedTensorImpl10_singletonE"
SINCE_26 = "_ZNK3c1011StorageImpl27throw_data_ptr_access_errorEv"
OLD_ABI = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"
NEW_ABI = "_ZN3c106detail14torchCheckFailEPKcS2_jRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
SHIM = "aoti_torch_get_dim"
SHIM_SINCE_211 = "torch_dtype_float4_e2m1fn_x2"


@cache
def library(*, exports=(), imports=(), weak=(), needed=(), soname=None, flags=(), padding=0):
    """The bytes of a shared object. `padding` stands for kernels."""
    lines = [f'void e{n}(void) __asm__("{name}"); void e{n}(void) {{}}' for n, name in enumerate(exports)]
    for n, name in enumerate((*imports, *weak)):
        attribute = "__attribute__((weak))" if name in weak else ""
        lines.append(f'void i{n}(void) __asm__("{name}") {attribute}; void (*use{n})(void) = i{n};')
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if padding:
            (folder / "kernels").write_bytes(random.Random(0).randbytes(padding))
            lines.append('__asm__(".section .rodata\\n.incbin \\"kernels\\"\\n.text");')
        for name in needed:
            (folder / name).write_bytes(library(soname=name))
        command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", "out", "-Wl,--no-as-needed", *needed, *flags]
        command += [f"-Wl,-soname,{soname}"] if soname else []
        subprocess.run(command, input="\n".join([*lines, "int filler;"]), text=True, cwd=folder, check=True)
        return (folder / "out").read_bytes()


def extension(*imports, needed=("libc10.so",), **options):
    return library(imports=imports, needed=needed, **options)


def torch_files(version, *exports, cuda="12.4", needed=()):
    """As a real one does, importing it loads its libraries."""
    runpath = ("-Wl,--enable-new-dtags,-rpath,$ORIGIN/../../nvidia/lib",)
    return {
        "torch/__init__.py": "import ctypes\nctypes.CDLL(__path__[0] + '/lib/libc10.so', ctypes.RTLD_GLOBAL)\n",
        "torch/version.py": f"__version__ = {version!r}\ncuda: Optional[str] = {cuda!r}\n",
        "torch/lib/libc10.so": library(
            exports=exports,
            soname="libc10.so",
            needed=tuple(dict(needed)),
            imports=tuple(dict(needed).values()),
            flags=runpath,
        ),
    }


class LittleEnvironment:
    def __init__(self, prefix, **options):
        venv.create(prefix, symlinks=True, **options)
        self.prefix, self.python = prefix, prefix / "bin/python"
        self.site = next(prefix.glob("lib/python3*/site-packages"))

    def add(self, name, version, files=None, requires=(), *, tag=LINUX, into=None):
        """Returns its dist-info."""
        _, content = make_wheel(name, version, requires, tag=tag, files=files)
        zipfile.ZipFile(io.BytesIO(content)).extractall(into or self.site)
        return (into or self.site) / f"{name.replace('-', '_')}-{version}.dist-info"

    def loads(self, path=None):
        """The real loader's verdict on torch, and then on a file of site-packages."""
        return real_loader(self.python, *([self.site / path] if path else [])) is None


def real_loader(python=sys.executable, *paths):
    """None if torch imports and these then load, else the error."""
    code = "import sys, ctypes, os, torch\nfor path in sys.argv[1:]: ctypes.CDLL(path, os.RTLD_NOW)"
    done = subprocess.run([python, "-c", code, *paths], capture_output=True, text=True)
    return done.stderr.splitlines()[-1] if done.returncode else None


@cache
def kernel_library(*fatbins, imports=(ALWAYS,)):
    """Holds these of tests/scan/fatbins, or these bytes, as the linker lays out those of nvcc's objects."""
    folder = Path(__file__).parents[1] / "scan/fatbins"
    parts = [each if isinstance(each, bytes) else (folder / f"{each}.fatbin").read_bytes() for each in fatbins]
    with tempfile.TemporaryDirectory() as scratch:
        binary, section = Path(scratch, "out.so"), Path(scratch, "section")
        binary.write_bytes(extension(*imports) if imports else library())
        section.write_bytes(b"".join(parts))
        subprocess.run(["objcopy", "--add-section", f".nv_fatbin={section}", binary], check=True)
        return binary.read_bytes()
