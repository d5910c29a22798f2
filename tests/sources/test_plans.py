"""`check` and `import` of plans that name indexes."""

import subprocess
import sys
from pathlib import Path

import pytest
import tomli
from uv import find_uv_bin

from tests.support.elves import SINCE_26
from tests.support.pages import add_torches, basic, built, notes, put_page
from tests.support.wheels import LINUX, make_wheel
from tests.support.world import MINOR

TARGET = ("--python", MINOR, "--gpu", "A100", "--driver", "550", "--json")


def check(world, text, name="setup.sh", status=0):
    Path(name).write_text(text)
    return world.call("check", name, *TARGET, "--no-import-check", status=status)


def imported(world, text, *words, name="requirements.txt", status=0):
    Path(name).write_text(text)
    result = world.call("import", name, "new", *TARGET, "--no-import-check", *words, status=status)
    spec = Path("envs/new/env.toml").read_text()
    return result, tomli.loads(spec).get("indexes", {}), spec


def test_check_reads_a_page_and_chooses_as_the_installer_does(world, corp):
    add_torches(world.index, "2.5.1", "2.6.0")
    page = put_page(corp, "/links.html", [built("ext", f"1.0+pt{minor}cu124") for minor in (25, 26)])
    assert check(world, f"pip install torch==2.6.0 ext -f {page}\npip install alpha").versions["ext"] == "1.0+pt26cu124"
    # pip takes the highest label, whatever the torch.
    broken = check(world, f"pip install torch==2.5.1 ext -f {page}", status=1)
    assert [(each["code"], each["package"]) for each in broken.errors] == [("torch-mismatch", "ext")]
    check(world, f"pip install torch==2.5.1 ext==1.0+pt25cu124 -f {page}")


@pytest.mark.parametrize("version", ["1.0+pt25cu124", "1.0"])
def test_check_reads_the_symbols_whatever_the_label(world, corp, version):
    add_torches(world.index, "2.5.1")
    page = put_page(corp, "/links.html", [built("liar", version, SINCE_26)])
    broken = check(world, f"pip install torch==2.5.1 liar -f {page}", status=1)
    assert [(each["code"], each["package"]) for each in broken.errors] == [("torch-mismatch", "liar")]


def test_check_reads_the_symbols_of_a_locked_wheel_too(world, corp, monkeypatch):
    monkeypatch.setenv("LOCKGEN_MIRROR", f"{corp.root}={corp.root}")
    add_torches(world.index, "2.5.1")
    corp.add_file("liar", *built("liar", "1.0+pt25cu124", SINCE_26))
    Path("in.txt").write_text("liar\ntorch==2.5.1\n")
    command = [find_uv_bin(), "pip", "compile", "in.txt", "--index", corp.url, "--python", sys.executable]
    text = subprocess.check_output([*command, "--no-cache", "--format", "pylock.toml"], text=True)
    assert check(world, text, "pylock.toml", status=1).errors[0]["code"] == "torch-mismatch"


def test_an_isolated_build_gets_the_torch_of_the_step_s_index(world, corp):
    corp.add("torch", "2.5.1", tag=LINUX)
    setup = "from torch.utils.cpp_extension import CUDAExtension\nsetup(ext_modules=[CUDAExtension('c', ['c.cu'])])"
    system = '[build-system]\nrequires = ["torch"]\n'
    corp.add_sdist("ext", "1.0", ["torch"], files={"setup.py": setup, "pyproject.toml": system})
    check(world, f"pip install torch ext -i {corp.url}")
    broken = check(world, f"pip install torch==2.5.1 ext --extra-index-url {corp.url}", status=1)
    assert broken.errors[0]["package"] == "ext"


def test_pip_takes_a_higher_namesake_and_uv_does_not(world, corp):
    corp.add("alpha", "0.1")
    by_pip = check(world, f"pip install alpha --extra-index-url {corp.url}")
    assert by_pip.versions["alpha"] == "2.0"
    assert notes(by_pip, "wrong-package")[0]["package"] == "alpha"
    assert check(world, f"uv pip install --system alpha --extra-index-url {corp.url}").versions["alpha"] == "0.1"
    assert check(world, f"pip install alpha -i {corp.url}").versions["alpha"] == "0.1"
    page = put_page(corp, "/links.html", [make_wheel("alpha", "0.2")])
    assert check(world, f"pip install alpha --no-index -f {page}").versions["alpha"] == "0.2"
    check(world, f"pip install alpha beta -i {corp.url}", status=1)


def test_a_projects_explicit_index_gives_only_what_is_tied_to_it(world, corp):
    for name in ("alpha", "beta"):
        corp.add(name, "0.1")
    project = '[project]\nname = "it"\nversion = "1"\ndependencies = ["alpha", "beta"]\n'
    project += f'[[tool.uv.index]]\nname = "corp"\nurl = "{corp.url}"\nexplicit = true\n'
    result = check(world, project + '[tool.uv.sources]\nalpha = { index = "corp" }\n', "pyproject.toml")
    assert (result.versions["alpha"], result.versions["beta"]) == ("0.1", "2.0")


@pytest.mark.parametrize("option", ["-f {page}", "--extra-index-url {index}", "-i {index}", "--find-links wheels"])
def test_import_keeps_the_line_and_locks_no_namesake(world, corp, option, monkeypatch):
    filename, content = make_wheel("alpha", "0.1")
    corp.add_file("alpha", filename, content)
    page = put_page(corp, "/links.html", [(filename, content)])
    Path("wheels").mkdir()
    Path("wheels", filename).write_bytes(content)
    result, indexes, _ = imported(world, option.format(page=page, index=corp.url) + "\nalpha\n")
    assert result.versions["alpha"] == "0.1"
    ((_, table),) = indexes.items()
    assert table["url"] in (page, corp.url, "../../wheels")
    assert table.get("packages") == (None if option[:2] == "-i" else ["alpha"])


def test_import_uses_a_typed_login_once_and_writes_none(world, corp):
    corp.authorization = basic("me", "hunter2")
    corp.add("ours", "1.0")
    result, _, _ = imported(world, f"--extra-index-url {corp.url.replace('://', '://me:hunter2@')}\nours\n")
    assert result.versions["ours"] == "1.0"
    assert notes(result, "secret")
    assert "hunter2" not in result.text + "".join(file.read_text() for file in Path("envs/new").glob("*.*"))


@pytest.mark.parametrize(
    "option",
    [
        "--extra-index-url https://$(cat /run/secrets/token)@corp.invalid/simple",
        "-f https://pytorch-geometric.invalid/whl/",
        "-i https://corp.invalid/torch-extensions/cu124",
    ],
)
def test_import_takes_no_other_index_for_pytorch_s_or_for_none(world, option):
    _, indexes, _ = imported(world, f"pip install alpha {option}", name="setup.sh", status=3)
    assert [each["url"] for each in indexes.values()] == ["https://" + option.replace("@", "//").split("//")[-1]]


def test_import_does_not_pass_over_a_page_that_it_cannot_read(world):
    text = "-i https://pypi.tuna.tsinghua.edu.cn/simple\n-f https://wheels.invalid/all.html\nalpha\n"
    _, indexes, _ = imported(world, text, status=3)
    assert indexes == {"wheels-invalid": {"url": "https://wheels.invalid/all.html", "flat": True}}
    Path("envs/new/env.toml").unlink()
    _, indexes, spec = imported(world, text, "--stand-ins")
    assert not indexes
    assert "the index https://wheels.invalid/all.html" in spec
