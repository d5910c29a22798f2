"""`lockgen.api`."""

import dataclasses
import inspect
from datetime import date
from pathlib import Path

import pytest

from lockgen import api
from tests.released.snapshots import load, losses
from tests.released.test_json import ABI_ERROR, TORCH
from tests.released.world import needs_the_locked_python, wheel

H100 = api.Target(python="3.11", glibc="2.35", gpus=["H100"], driver="550")


def _package(
    *,
    version,
    filename=None,
    source=None,
    sha256=None,
    cuda=None,
    cxx11_abi=None,
    built_for=None,
    compiled=False,
    evidence=None,
): ...


SIGNATURES = {
    "solve": lambda requirements, target=None, *, as_of=None, build=(), no_build=False: ...,
    "check": lambda file, target=None, *, as_of=None, cwd=None, build_args=None, make_target=None, args=(): ...,
    "doctor": lambda prefix=None: ...,
    "explain": lambda log: ...,
    "BadInput": lambda message, *, fix=None, file=None, line=None, package=None: ...,
    "Finding": lambda code, message, severity="error", package=None, fix=None, file=None, line=None, detail=(): ...,
    "Target": lambda *, python=None, gpus=None, driver=None, glibc=None, base=None: ...,
    "Result": lambda *, status, findings, packages, assumptions: ...,
    "Package": _package,
}


def parameters(function):
    return [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_released_call_still_works(name):
    assert name in api.__all__
    released, now = parameters(SIGNATURES[name]), parameters(getattr(api, name))
    assert [each for each in now if each in released] == released
    positional = [each for each in released if each.kind is not each.KEYWORD_ONLY]
    assert now[: len(positional)] == positional
    assert all(each.default is not each.empty for each in now if each not in released)


@pytest.mark.parametrize("name", ["Finding", "Package", "Result", "Target"])
def test_values_are_frozen_dataclasses(name):
    fields = {each.name: "x" for each in parameters(SIGNATURES[name])}
    value = getattr(api, name)(**fields)
    assert fields.items() <= dataclasses.asdict(value).items()
    assert {value} == {dataclasses.replace(value)}
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(value, next(iter(fields)), "y")


def test_a_finding_has_these_fields_and_no_more():
    values = ("glibc", "too old", "warning", "torch", "upgrade", "env.toml", 3, ("a line",))
    assert dataclasses.astuple(api.Finding(*values)) == values
    assert parameters(api.Finding) == parameters(SIGNATURES["Finding"])


def test_bad_input_can_be_raised_by_a_caller():
    error = api.BadInput("wrong", fix="do this", file=Path("a/env.toml"), line=2, package="torch")
    assert isinstance(error, Exception) and str(error) == "wrong"
    assert error.status == api.BadInput.status == 2
    assert error.findings == (api.Finding("bad-input", "wrong", "error", "torch", "do this", "a/env.toml", 2),)


def assert_as_the_command(name, result):
    released = load(f"json/{name}.json")
    assert type(result) is api.Result
    assert (result.status, result.ok) == (released["exit status"], released["exit status"] == 0)
    assert type(result.findings) is tuple and all(map(is_plain, result.findings))
    assert type(result.assumptions) is tuple and all(type(each) is str for each in result.assumptions)
    findings = {(each.code, each.severity, each.package) for each in result.findings}
    assert {(each["code"], each["severity"], each["package"]) for each in released["output"]["findings"]} <= findings
    packages = {name: dataclasses.asdict(package) for name, package in result.packages.items()}
    assert not losses(released["output"]["packages"], packages)


def is_plain(finding):
    """An enum would format and serialise differently from the text that it stands for."""
    texts = (finding.code, finding.message, finding.severity, finding.fix or "", finding.file or "", *finding.detail)
    return type(finding) is api.Finding and type(finding.detail) is tuple and all(type(each) is str for each in texts)


def test_solve(world, capsys):
    assert_as_the_command("solve", api.solve(["server==1.0", "kernels"], H100, as_of=date(2025, 1, 1)))
    assert_as_the_command("solve-conflict", api.solve(["server==1.0", "torch==2.6.0"], H100, as_of="2025-01-01"))
    assert_as_the_command("solve-no-build", api.solve(["server==2.0", "kernels"], H100, no_build=True))
    assert api.solve("kernels", H100, build="kernels").packages["kernels"].compiled is True
    world.index.fail("/simple/", 503)
    assert_as_the_command("solve-unreachable", api.solve(["wheel"], H100))
    assert capsys.readouterr() == ("", "")


def test_check_and_explain(world):
    Path("good.sh").write_text("pip install server==1.0 'models<5'\n")
    assert_as_the_command("check", api.check("good.sh", H100))
    assert_as_the_command("explain", api.explain(ABI_ERROR))


@needs_the_locked_python
def test_doctor(world):
    result = api.doctor(world.venv("theirs", TORCH, wheel("models", "4.0")))
    assert result.ok and (result.packages["torch"].version, result.packages["torch"].cuda) == ("2.5.1", "12.4")


def test_a_malformed_argument_raises(world):
    with pytest.raises(api.BadInput) as raised:
        api.solve(["torch=>2"], H100)
    (finding,) = raised.value.findings
    assert (raised.value.status, finding.code) == (2, "bad-input") and is_plain(finding)
