"""Packages that pick a library by the version of torch or its CUDA, and helpers that can do without theirs."""

import pytest

from lockgen import api
from tests.support.elves import ALWAYS, SINCE_26, extension, library
from tests.support.wheels import LINUX

H100 = api.Target(python="3.11", glibc="2.35", gpus=["H100"], driver="580")


def versions(result, *names):
    assert result.ok, result.findings
    return [result.packages[name].version for name in names]


@pytest.fixture
def quantiser(world, index):
    """The world's torch 2.6.0 is for CUDA 12.4, 2.7.0 for 12.8 and 2.8.0 for 13.0."""
    for version, cudas in {"0.43.3": (121, 124), "0.45.0": (124, 126), "0.50.0": (121,)}.items():
        files = {f"bitsandbytes/libbitsandbytes_cuda{cuda}.so": library() for cuda in cudas}
        index.add("bitsandbytes", version, ["torch"], tag=LINUX, files=files)
    index.add("trainer", "1", ["bitsandbytes<0.50"])


@pytest.mark.parametrize(
    ("wanted", "torch"), [("bitsandbytes==0.45.0", "2.6.0"), ("bitsandbytes==0.50.0", "2.7.0"), ("trainer", "2.6.0")]
)
def test_torch_has_a_cuda_that_the_package_has_a_library_for(quantiser, wanted, torch):
    result = api.solve([wanted, "torch"], H100)
    assert versions(result, "torch") == [torch]
    [note] = (each for each in result.findings if each.package == "torch")
    assert note.code == "held-back"
    assert "has none for the CUDA" in note.message


def test_pins_with_no_library_are_refused_with_fixes_that_solve(quantiser):
    finding = api.solve(["torch==2.7.0", "bitsandbytes==0.43.3"], H100).findings[0]
    assert (finding.code, finding.package) == ("cuda-runtime", "bitsandbytes")
    assert "It has them for CUDA 12.1 and 12.4." in finding.message
    assert 'require "bitsandbytes>0.43.3"' in finding.fix
    assert 'require "torch==2.6.0"' in finding.fix


def test_with_no_gpu_no_cuda_library_is_needed(quantiser):
    assert api.solve(["torch==2.7.0", "bitsandbytes==0.43.3"], api.Target(python="3.11", gpus=[])).ok


@pytest.mark.parametrize(("first", "codes"), [("", ["cuda-runtime"]), ("export BNB_CUDA_VERSION=124\n", [])])
def test_a_plan_is_checked_unless_it_names_another_library(quantiser, tmp_path, first, codes):
    (plan := tmp_path / "setup.sh").write_text(f"{first}pip install torch==2.7.0 bitsandbytes==0.43.3\n")
    assert [each.code for each in api.check(plan, H100).findings] == codes


def test_torch_is_the_very_release_that_the_package_has_a_library_for(world, index):
    files = {f"dgl/libgraphbolt_pytorch_{each}.so": extension(ALWAYS) for each in ("2.4.0", "2.5.0")}
    index.add("dgl", "2.1.0", tag=LINUX, files=files)
    index.add("dgl", "0.1.3", tag=LINUX, files={"dgl/libdgl.so": library()})
    assert versions(api.solve(["torch", "dgl"], H100), "torch", "dgl") == ["2.4.0", "2.1.0"]
    finding = api.solve(["torch==2.5.1", "dgl==2.1.0"], H100).findings[0]
    assert (finding.code, finding.package) == ("torch-mismatch", "dgl")
    assert 'require "torch==2.4.0"' in finding.fix


def add_helper(index, version, *torches):
    files = {f"torch_addon/libaddon_torch{each}.so": extension(ALWAYS, SINCE_26) for each in torches}
    index.add("torch-addon", version, ["torch"], tag=LINUX, files=files)


def test_a_helper_goes_back_to_a_release_that_loads(world, index):
    index.add("app", "1", ["torch==2.6.0", "torch-addon"])
    index.add("torch-addon", "1")
    add_helper(index, "2", 26, 27)
    add_helper(index, "3", 27, 28)
    assert versions(api.solve(["app"], H100), "torch-addon") == ["2"]


def test_a_helper_that_never_loads_holds_nothing_back(world, index):
    index.add("app", "1", ["torch", "torch-addon"])
    index.add("torch-addon", "1")
    add_helper(index, "2", 26, 27)
    result = api.solve(["app"], H100)
    assert versions(result, "torch", "torch-addon") == ["2.8.0", "2"]
    assert not result.findings


@pytest.mark.parametrize(("wanted", "codes"), [("app", []), ("app torch-addon", ["no-binary-for-torch"])])
def test_a_plan_is_warned_only_of_an_idle_binary_that_it_names(world, index, tmp_path, wanted, codes):
    index.add("app", "1", ["torch", "torch-addon"])
    add_helper(index, "2", 26, 27)
    (plan := tmp_path / "setup.sh").write_text(f"pip install {wanted}\n")
    assert [each.code for each in api.check(plan, H100).findings] == codes


@pytest.fixture
def gated(world, index, catalogue_rows):
    """Both releases link on either torch, but each looks at torch's version first."""
    rows = '[[package]]\nname = "torch-addon"\nversions = "=={}"\nlinks_torch = true\nloads_binary_on = "=={}"\n'
    catalogue_rows(rows.format(1, "2.6.0") + rows.format(2, "2.7.0"))
    for version in "12":
        add_helper(index, version, 26, 27)


def test_a_release_that_turns_its_binary_off_is_passed_over_with_a_note(gated):
    result = api.solve(["torch==2.6.0", "torch-addon"], H100)
    assert versions(result, "torch-addon") == ["1"]
    [note] = (each for each in result.findings if each.code == "held-back")
    assert "it loads them only on torch 2.7.0" in note.message


def test_pinned_it_is_a_warning_with_the_release_that_loads(gated):
    [warning] = api.solve(["torch==2.6.0", "torch-addon==2"], H100).findings
    assert (warning.severity, warning.code) == ("warning", "no-binary-for-torch")
    assert warning.fix == 'require "torch-addon==1"\nor require "torch==2.7.0"'


def test_what_a_catalogued_submodule_imports_is_needed(index, catalogue_rows):
    catalogue_rows('[[package]]\nname = "graphs"\nimports = ["graphs.bolt"]\n')
    index.add("feeds", "1", uploaded="2020-01-01", files={"feeds/old.py": ""})
    index.add("feeds", "2", uploaded="2022-01-01")
    files = {"graphs/__init__.py": "if backend():\n    from . import bolt\n", "graphs/bolt.py": "import feeds.old\n"}
    index.add("graphs", "1", ["feeds"], uploaded="2021-01-01", files=files)
    assert versions(api.solve(["graphs"], H100), "feeds") == ["1"]


@pytest.mark.parametrize(
    ("log", "code", "says"),
    [
        ("Configured CUDA binary not found at /x/libbitsandbytes_cuda131.so", "cuda-runtime", "none for CUDA 13.1"),
        ("Cannot find DGL C++ graphbolt library at /x/libgraphbolt_pytorch_2.4.1.so", "torch-mismatch", "torch 2.4.1"),
    ],
)
def test_a_log_gives_the_version_in_the_name_of_the_missing_library(log, code, says):
    [finding] = api.explain(log).findings
    assert finding.code == code
    assert says in finding.message
