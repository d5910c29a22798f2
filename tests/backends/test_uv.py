"""What the real uv prints, as lockgen reads it."""

import resource
import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.backends.uv.errors import BadWheel, BuildFailed, DiskFull, UvFailed, error_from
from lockgen.model.completion import UvConflict, UvRequest
from lockgen.model.errors import Unreachable
from lockgen.model.target import Target

TARGET = Target(Version("3.11"), glibc=Version("2.28"))
INSTALL = ["pip", "install", "--python", sys.executable, "--target", "site"]


def complete(session, *requirements):
    return session.completer.complete(UvRequest([Requirement(text) for text in requirements], TARGET)).packages


def proof(session, *requirements):
    with pytest.raises(UvConflict) as raised:
        complete(session, *requirements)
    return raised.value.proof


def test_a_conflict_names_its_packages(index, session):
    index.add("left", "1.0", ["shared<2"])
    index.add("right", "1.0", ["shared>=2"])
    for name, version in (("shared", "1.0"), ("shared", "2.0"), ("bystander", "1.0")):
        index.add(name, version)
    found = proof(session, "left", "right", "bystander")
    assert {"left", "right", "shared"} <= set(found.names) and "bystander" not in found.names
    assert found.explanation.startswith("Because") and "unsatisfiable" not in found.explanation
    assert (found.unknown, found.is_about_python) == (None, False)


@pytest.mark.parametrize(
    ("requirement", "field", "expected"),
    [
        ("absent", "unknown", "absent"),
        ("plain==2.0", "missing", {"plain": "2.0"}),
        ("plain>=2", "missing", {"plain": ""}),
        ("windows==1.0", "without_wheels", {"windows": "1.0"}),
        ("future", "is_about_python", True),
    ],
)
def test_the_reason_for_no_solution(index, session, requirement, field, expected):
    index.add("plain", "1.0")
    index.add("windows", "1.0", tag="py3-none-win_amd64")
    index.add("future", "1.0", requires_python=">=3.99")
    assert getattr(proof(session, requirement), field) == expected


def test_a_yanked_release_is_taken_where_a_dependency_pins_it(index, session):
    index.add("app", "1.0", ["lib==1.0"])
    index.add("lib", "1.0", yanked=True)
    assert complete(session, "app")["lib"].version == Version("1.0")


@pytest.mark.parametrize("status", [401, 403])
def test_an_index_that_refuses_is_no_missing_package(index, session, status):
    index.fail("/simple/", status)
    with pytest.raises(Unreachable, match=str(status)):
        complete(session, "app")


def test_a_failed_build_names_the_release(index, session):
    index.add_sdist("My_Tool", "1.0", files={"setup.py": "raise SystemExit(1)"})
    with pytest.raises(BuildFailed) as raised:
        session.uv.run([*INSTALL, "--no-build-isolation", "my-tool"])
    assert (raised.value.name, raised.value.version) == ("my-tool", Version("1.0"))


@pytest.mark.parametrize("fault", [404, "corrupt"])
def test_a_locked_wheel_that_does_not_arrive_whole_is_named(index, session, fault):
    index.add("my-tool", "1.0")
    (session.scratch / "wanted.in").write_text("my-tool")
    session.uv.run(["pip", "compile", "--python", sys.executable, "wanted.in", "-o", "pylock.toml"])
    index.fail(".whl", fault)
    with pytest.raises(BadWheel) as raised:
        session.uv.run([*INSTALL, "--no-cache", "-r", "pylock.toml"])
    assert raised.value.name == "my-tool"


def test_a_file_that_cannot_be_written_is_a_full_disk(index, session):
    index.add("large", "1.0", files={"large/data": "x" * 2**21})
    done = subprocess.run(
        [session.uv.executable, *INSTALL, "large"],
        env=session.uv.environment(),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)),
        restore_signals=False,
        capture_output=True,
        text=True,
    )
    assert isinstance(error_from(done.stderr), DiskFull), done.stderr


def test_any_other_failure_is_quoted(index, session):
    with pytest.raises(UvFailed, match=r"uv: .*--no-such-flag") as raised:
        session.uv.run(["pip", "install", "--no-such-flag"])
    assert type(raised.value) is UvFailed


def test_a_wheel_is_found_beside_an_sdist_with_an_old_kind_of_name(index, session):
    sha256 = index.add("old", "1.0")
    index.add_file("old", "Old-1.0.tar.bz2", b"")
    file = complete(session, "old")["old"].file
    assert (file.filename, file.sha256) == ("old-1.0-py3-none-any.whl", sha256)
    assert file.uploaded.year == 2024
