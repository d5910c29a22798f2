"""Real extensions on real torches, against the real loader."""

import shlex
import sys

import pytest
from packaging.version import Version

from lockgen.diagnose.doctor import doctor
from lockgen.model.markers import wheel_rank
from lockgen.model.target import Target
from lockgen.report.findings import findings_of
from lockgen.rules.link import link_problems
from lockgen.scan.binary.inspect import with_exports, with_wheel_needs
from tests.support.elves import real_loader

pytestmark = pytest.mark.real

TARGET = Target(Version(f"3.{sys.version_info.minor}"))
EXTENSIONS = {
    "autoawq-kernels==0.0.9": "awq_ext.*.so",
    "torch-c-dlpack-ext==0.1.5": "torch_c_dlpack_ext/*torch2{minor}-cuda.so",
    "torchao==0.9.0": "torchao/_C.abi3.so",
    "torchaudio==2.5.1": "torchaudio/lib/libtorchaudio.so",
    "torchtext==0.18.0": "torchtext/lib/libtorchtext.so",
    "torchvision==0.21.0": "torchvision/_C.so",
    "xformers==0.0.29.post3": "xformers/_C.so",
}


def environment(session, prefix, torch, *forced):
    python = prefix / "bin/python"
    session.uv.run(["venv", "--python", sys.executable, prefix])
    session.uv.run(["pip", "install", "--python", python, f"torch=={torch}", "numpy"])
    session.uv.run(["pip", "install", "--python", python, "--no-deps", *forced])
    return python, next(prefix.glob("lib/python3*/site-packages"))


def predicted_from_the_index(session, requirement, torch):
    name, _, version = requirement.partition("==")
    files = (file for file in session.source().files(name) if file.version == Version(version))
    file = next(file for file in files if wheel_rank(file.tags, TARGET) is not None)
    build = with_wheel_needs(session, session.catalogue.describe(name, file.version, artifact=file.artifact))
    return list(link_problems(build, with_exports(session, session.catalogue.describe("torch", torch)), TARGET))


@pytest.mark.parametrize("torch", ["2.5.1", "2.6.0", "2.7.1"])
def test_the_prediction_is_the_real_loaders(session, tmp_path, torch):
    python, site = environment(session, tmp_path / "env", torch, *EXTENSIONS)
    findings = findings_of(doctor(session, tmp_path / "env"))
    loader, installed, remote = {}, {}, {}
    for requirement, pattern in EXTENSIONS.items():
        error = real_loader(python, next(site.glob(pattern.format(minor=Version(torch).minor))))
        assert error is None or "undefined symbol" in error
        loader[requirement] = error is None
        installed[requirement] = not any(f.detail for f in findings if requirement.startswith(f"{f.package}=="))
        remote[requirement] = not predicted_from_the_index(session, requirement, Version(torch))
    assert installed == remote == loader
    assert set(loader.values()) == {True, False}


def test_doctor_repairs_an_xformers_that_was_forced_onto_another_torch(session, lockgen, tmp_path):
    python, site = environment(session, tmp_path / "env", "2.5.1", "xformers==0.0.29.post3")
    assert "throw_data_ptr_access_error" in real_loader(python, site / "xformers/_C.so")
    assert "throw_data_ptr_access_error" in lockgen("doctor", "env", status=1).stdout
    lockgen("doctor", "env", "--fix", "--yes")
    assert real_loader(python, site / "xformers/_C.so") is None
    assert lockgen("doctor", "env", "--json").versions["torch"] == "2.5.1"


def test_install_refuses_to_move_torch_under_xformers(session, lockgen, tmp_path):
    python, site = environment(session, tmp_path / "env", "2.5.1", "xformers==0.0.28.post3")
    before = {path: path.lstat().st_mtime_ns for path in site.iterdir()}
    (error,) = lockgen("install", "torch==2.6.0", "--prefix", "env", "--json", status=1).errors
    assert (error["code"], error["package"]) == ("torch-changed", "xformers")
    assert {path: path.lstat().st_mtime_ns for path in site.iterdir()} == before
    lockgen(*shlex.split(error["fix"], comments=True)[1:])
    assert lockgen("doctor", "env", "--json").versions["torch"] == "2.6.0"
    assert real_loader(python, site / "xformers/_C.so") is None


def test_a_working_r1v_has_no_error(lockgen):
    lockgen("create", "r1v", "--without", "flash-attn", "--prefix", "r1v")
    report = lockgen("doctor", "r1v", "--json").json
    assert set(report["verdicts"].values()) == {"ok"}
    assert report["packages"]["vllm"]["evidence"] == "linked"
