from dataclasses import replace

import pytest
from packaging.version import Version

from lockgen.model.accelerator import Cuda
from lockgen.model.build import Artifact, BuiltFor
from lockgen.model.linking import evidence
from lockgen.model.origin import Conda, FromIndex
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.refresh.exports import refresh_exports
from lockgen.report.findings import render
from lockgen.rules.audit import audit, audit_pair
from lockgen.scan.binary.export_index import ExportIndex
from lockgen.scan.binary.exports import IndexedExports
from lockgen.scan.binary.inspect import with_exports, with_wheel_needs, worth_reading
from lockgen.session import Session
from tests.support.elves import ALWAYS, OLD_ABI, SHIM, SHIM_SINCE_211, SINCE_26, extension, library, torch_files
from tests.support.wheels import LINUX

TARGET = Target(Version("3.11"))


@pytest.fixture
def listed(index, session):
    def add(files, name="ops", version="1.0", requires=("torch",)):
        index.add(name, version, requires, tag=LINUX, files=files)
        (file,) = session.source().files(name)
        return session.catalogue.describe(name, file.version, artifact=file.artifact, requires=requires)

    return add


def torch(session, version, **options):
    return with_exports(session, session.catalogue.describe("torch", Version(version), **options))


def codes(session, build, version):
    return [finding.code for finding in audit_pair(build, torch(session, version), TARGET, session.catalogue)]


def test_a_wheel_that_nobody_catalogued_is_checked_by_its_symbols(session, listed):
    build = with_wheel_needs(session, listed({"ops/_C.so": extension(SINCE_26, OLD_ABI)}))
    assert [codes(session, build, each) for each in ("2.5.1", "2.6.0", "2.7.1")] == [
        ["torch-mismatch"],
        [],
        ["cxx11-abi"],
    ]
    assert evidence(build, torch(session, "2.6.0")) == "linked"
    (finding,) = map(render, audit(Stack([build, torch(session, "2.5.1")]), TARGET, session.catalogue))
    assert "throw_data_ptr_access_error" in finding.message
    assert finding.fix == 'pip install "torch==2.6.0"'


def test_no_missing_symbol_does_not_override_what_it_was_built_for(session, listed):
    build = replace(listed({"ops/_C.so": extension(ALWAYS)}), built_for=BuiltFor(Version("2.5")))
    assert codes(session, with_wheel_needs(session, build), "2.6.0") == ["torch-mismatch"]


def test_the_stable_abi_needs_a_floor_and_its_cuda_runtime(session, listed):
    files = {"ops/_C.so": extension(SHIM, SHIM_SINCE_211, needed=("libcudart.so.13", "libcuda.so.1"))}
    build = with_wheel_needs(session, listed(files))
    assert build.built_for == BuiltFor(torch_range=">=2.11", accelerator=Cuda(Version("13")))
    assert (codes(session, build, "2.13.0"), codes(session, build, "2.11.0+cu128")) == ([], ["cuda-runtime"])


def test_one_file_per_cuda_needs_one_that_fits(session, listed):
    files = {f"ops/libops_cu{major}.so": extension(ALWAYS, needed=(f"libcudart.so.{major}",)) for major in (11, 12)}
    build = with_wheel_needs(session, listed(files))
    assert [codes(session, build, each) for each in ("2.0.1", "2.6.0", "2.11.0")] == [[], [], ["cuda-runtime"]]


def test_kernels_are_not_fetched_and_the_answer_is_kept_by_hash(session, index, listed):
    build = listed({"ops/_C.so": extension(SINCE_26, padding=6 << 20)})
    first = with_wheel_needs(session, build)
    ranges = [
        headers["Range"].removeprefix("bytes=").split("-") for _, path, headers in index.requests if "/files" in path
    ]
    assert 0 < sum(int(last) - int(start) for start, last in ranges) < 1 << 20
    index.requests.clear()
    assert with_wheel_needs(Session.open(), build).needs == first.needs
    assert index.requests == []


def test_a_wheel_that_does_not_link_torch_is_no_extension(session, listed):
    files = {"ops/_C.abi3.so": library(imports=("puts", "torch_lookalike"))}
    assert with_wheel_needs(session, listed(files)).built_for is None


def test_a_damaged_wheel_is_named_and_not_kept(session, index, listed):
    build = listed({"ops/_C.so": extension(SINCE_26)})
    index.put(f"/files/{build.filename}", bytes(build.artifact.size))
    assert [name for name, _ in with_wheel_needs(session, build).needs.unreadable] == [build.filename]
    assert not list(session.settings.cache_dir.glob("binaries*/*"))


@pytest.mark.parametrize(
    ("name", "tag", "requires", "requested", "worth"),
    [
        ("ops", LINUX, ["torch>=2"], False, True),
        ("ops", LINUX, [], True, True),
        ("fast-kernels", LINUX, [], False, True),
        ("fbgemm-gpu", LINUX, ["numpy"], False, True),
        ("ops", LINUX, ["numpy", "torch; extra == 'test'", "torchmetrics"], False, False),
        ("ops", LINUX, ["torch==2.5.1"], True, False),
        ("ops", "py3-none-any", ["torch"], True, False),
        ("bitsandbytes", LINUX, ["torch"], True, False),
    ],
)
def test_only_plausible_wheels_are_read(session, name, tag, requires, requested, worth):
    artifact = Artifact(FromIndex(), f"{name}-1.0-{tag}.whl")
    build = session.catalogue.describe(name, Version("1.0"), artifact=artifact, requires=requires)
    assert worth_reading(build, session.catalogue, requested=requested) is worth


@pytest.mark.parametrize(
    ("version", "artifact", "indexed"),
    [
        ("2.5.1", None, True),
        ("2.5.1+cu118", None, True),
        ("2.6.0+cu126", None, False),
        ("2.5.1+cpu", None, False),
        ("2.2.0a0+81ea7a4", None, False),
        ("2.5.1", Artifact(Conda(), "pytorch-2.5.1-cuda126_py311hd4abd4e_303.conda"), False),
        ("2.5.1", Artifact(FromIndex(), "torch-2.5.1-cp311-cp311-manylinux2014_aarch64.whl"), False),
    ],
)
def test_the_index_speaks_only_for_builds_like_those_it_was_made_from(session, version, artifact, indexed):
    assert isinstance(torch(session, version, artifact=artifact).torch.exports, IndexedExports) is indexed


def test_a_torch_that_the_index_lacks_is_read_from_its_wheel_when_asked(session, index, listed, monkeypatch):
    said = []
    monkeypatch.setattr(session.progress, "say", said.append)
    newer = with_exports(session, listed(torch_files("9.0.0", ALWAYS), "torch", "9.0.0", ()))
    assert not [path for _, path, _ in index.requests if "/files" in path]
    assert newer.torch.exports.missing(frozenset({ALWAYS, SINCE_26})) == [SINCE_26]
    assert len(said) == 1 and newer.filename in said[0]


def test_the_index_is_made_from_the_wheels_and_later_extended(index, tmp_path):
    for version, exports in (("1.12.0", ()), ("2.5.1", (ALWAYS,)), ("2.6.0", (ALWAYS, SINCE_26))):
        index.add("torch", version, tag=LINUX, files=torch_files(version, *exports))
    path = tmp_path / "exports.zip"
    assert refresh_exports(Session.open(), path) == [Version("2.5.1"), Version("2.6.0")]
    index.add("torch", "2.5.0", tag=LINUX, files=torch_files("2.5.0", ALWAYS, SHIM))
    for listing in Session.open().settings.cache_dir.glob("listings/*"):
        listing.unlink()
    assert refresh_exports(Session.open(), path) == [Version("2.5.0")]
    found = {name: list(map(str, releases)) for name, releases in ExportIndex(path).starting_with("")}
    assert found == {ALWAYS: ["2.5.0", "2.5.1", "2.6.0"], SINCE_26: ["2.6.0"], SHIM: ["2.5.0"]}
