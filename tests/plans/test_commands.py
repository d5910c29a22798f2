"""`check` and `import` as a user runs them."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import tomli
import yaml

from tests.support.channel import ToyChannel
from tests.support.wheels import make_wheel

REPOSITORY = Path(__file__).parents[2]
BROKEN = "pip install torchvision\npip install server\n"


def test_the_report_reads_like_a_compilers(lockgen, stack):
    Path("setup.sh").write_text(
        "pip install trainer\npip install flash-attn --no-build-isolation\npip install server\n"
    )
    output = lockgen("check", "setup.sh", "--python", "3.11", "-q", "--no-annotations", status=1).stdout
    assert output.splitlines()[1:] == [
        "    3 | pip install server",
        "      |             ^^^^^^",
        "  line 1  torch 2.6.0 arrives with trainer",
        "  line 2  flash-attn 2.7.4.post1 fetches its wheel for torch 2.6.0",
        "  line 3  server 1.0 moves torch to 2.5.1",
        "  fix:",
        "    # replayed with this change: no problems found",
        "    --- setup.sh",
        "    +++ setup.sh",
        "    @@ -1,3 +1,3 @@",
        "     pip install trainer",
        "    +pip install server",
        "     pip install flash-attn --no-build-isolation",
        "    -pip install server",
        "setup.sh: rejected, with 1 error.",
    ]


def test_annotations_keep_a_plans_text_as_text(lockgen, stack, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    Path("a,b.sh").write_text(BROKEN.replace("server", "server --log 5%0A::notice::x"))
    first, pause, *_, resume = lockgen("check", "a,b.sh", status=1).stdout.splitlines()
    assert first.startswith("::error file=a%2Cb.sh,line=2,title=lockgen%3A torch-changed::server 1.0 moves")
    assert "5%250A::notice" in first
    assert resume == f"::{pause.removeprefix('::stop-commands::')}::"


def test_the_pre_commit_hook_checks_each_file(lockgen, stack):
    (hook,) = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    files = {"requirements.txt": "server\n", "setup.sh": BROKEN, "install.sh": "if\n", "uv.lock": "version = 1\n"}
    for name, text in files.items():
        Path(name).write_text(text)
    assert [name for name in (*files, "train.sh", "setup.py") if re.search(hook["files"], name)] == list(files)
    output = lockgen(*shlex.split(hook["entry"])[1:], *files, status=1).stdout
    assert re.findall(r"(?m)^(\S+): (no problems|rejected)", output) == [
        ("requirements.txt", "no problems"),
        ("setup.sh", "rejected"),
        ("install.sh", "rejected"),
        ("uv.lock", "no problems"),
    ]


def test_a_hostile_plan_leaves_no_trace(lockgen, stack, server, tmp_path):
    payload = f"open({str(tmp_path / 'trace')!r}, 'w')\n"
    setup = payload + "from setuptools import setup\nsetup(name='{}', version='1')\n"
    stack.add_sdist("trap", "1", files={"setup.py": setup.format("trap")})
    files = {
        "setup.py": setup.format("local"),
        "sitecustomize.py.txt": payload,
        "Makefile": "X := $(shell touch trace)\nall:\n\ttouch trace\n",
        "setup.sh": f"""
            touch trace; echo $(touch trace) `touch trace` > trace; cat <(touch trace) | tee trace
            eval 'touch trace'; bash -c 'touch trace'; python -c "{payload.strip()}"; make
            sed -i s/local/changed/ setup.py; mkdir made; git clone {server.root}/r.git; curl -O {server.root}/x
            pip install -e . trap; python setup.py install; rm Makefile
        """,
    }
    for name, text in files.items():
        Path(name).write_text(text)
    assert lockgen("check", "setup.sh", "--json").versions == {"changed": "1", "trap": "1"}
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files
    assert not server.requests


@pytest.fixture
def channel(server, monkeypatch):
    channel = ToyChannel(server)
    channel.add("python", ".".join(map(str, sys.version_info[:3])))
    for name in ("pip", "libstdcxx-ng", "ffmpeg"):
        channel.add(name, "14.1")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root)


def spec_of(name):
    text = Path("envs", name, "env.toml").read_text()
    return text, tomli.loads(text)


def test_import_drops_the_order_and_keeps_the_pins(lockgen, stack, channel):
    Path("pyproject.toml").write_text('[project]\nname = "mine"\nversion = "1"\ndependencies = ["trainer"]\n')
    Path("setup.sh").write_text(
        "apt-get install -y git\nconda install -y ffmpeg=4.3=h0\npip install -U wheel torch==2.6.0 einops==1.0\n"
        f"pip install -e . einops\n{BROKEN}"
    )
    result = lockgen("import", "setup.sh", "new", "--json")
    text, spec = spec_of("new")
    assert spec["requires"] == ["torch", "einops==1.0", "-e ../..", "torchvision", "server"]
    assert spec["conda"]["requires"] == ["ffmpeg"]
    assert "# Was torch==2.6.0" in text
    assert result.json["left_out"][0] == "setup.sh:1: apt-get install -y git"
    assert (result.versions["torch"], result.versions["torchvision"]) == ("2.5.1", "0.20.1")
    lockgen("import", "setup.sh", "new", status=2)


SECRET = "madeupword"
LEAKS = [
    f"wandb login {SECRET}",
    f"huggingface-cli login --token hf_{SECRET}",
    f"export HF_TOKEN={SECRET}",
    f"export ANYTHING='{SECRET} {SECRET}'",
    f'curl -H "Authorization: Bearer {SECRET}" https://h.example/a',
    f"curl -u me:{SECRET} \\\n  -d {SECRET} https://h.example/a",
    f"git clone https://{SECRET}@h.example/a.git",
    f"git clone https://me:{SECRET}/x@h.example/b.git",
    f"wget 'https://h.example/a?v=1&X-Amz-Signature={SECRET}'",
    f"sometool {SECRET}",
    f"pip config set global.word {SECRET}",
    f"X=$(sometool {SECRET})",
    f"python train.py {SECRET}",
]


def test_import_copies_no_secret(lockgen, stack, channel, server, monkeypatch):
    monkeypatch.setenv("LOCKGEN_MIRROR", f"{server.root}={server.root}/")
    filename, wheel = make_wheel("private", "1.0")
    server.put(f"/{filename}?token={SECRET}", wheel)
    url = f"{server.root}/{filename}"
    Path("setup.sh").write_text("\n".join([*LEAKS, f"WORD={SECRET} pip install einops '{url}?token={SECRET}'\n"]))
    text, data = lockgen("import", "setup.sh", "one", "-v"), lockgen("import", "setup.sh", "two", "--json")
    written = [path.read_text() for path in Path("envs").rglob("*") if path.is_file()]
    assert SECRET not in "".join([text.text, data.text, *written])
    assert "netrc" in text.text and "left out: setup.sh:1: wandb **** ****" in text.text
    assert spec_of("one")[1]["requires"] == ["einops", f"private @ {url}"]


@pytest.mark.parametrize("leak", LEAKS)
def test_check_quotes_no_secret(leak, lockgen, stack):
    Path("setup.sh").write_text(f"{leak} && pip install torchvision && {leak}\n{leak} && pip install server\n")
    text = lockgen("check", "setup.sh", "--python", "3.11", "--annotations", "-v", status=1).text
    assert SECRET not in text and "pip install server" in text


@pytest.mark.parametrize("line", [f"ENV HF_TOKEN {SECRET}", f"ARG WORD={SECRET}", f"# wandb login {SECRET}"])
def test_a_patch_beside_a_secret_still_applies(line, lockgen, stack):
    steps = f"\n{line}\n".join(["FROM python:3.11", "RUN pip install torchvision", "RUN pip install server", ""])
    Path("Dockerfile").write_text(steps)
    result = lockgen("check", "Dockerfile", "--json", status=1)
    assert SECRET not in result.text
    subprocess.run(["patch", "-p0"], input=result.json["patch"], text=True, check=True)
    lockgen("check", "Dockerfile")


def test_a_comment_after_an_install_is_not_quoted(lockgen, stack):
    Path("setup.sh").write_text(f"pip install torchvision\npip install server  # the password is {SECRET}\n")
    text = lockgen("check", "setup.sh", "--python", "3.11", status=1).text
    assert SECRET not in text and "pip install server" in text


def test_an_unreadable_word_is_quoted_without_its_arguments(lockgen, stack):
    Path("setup.sh").write_text(f'pip install "$(sometool {SECRET})"\npip install $(sometool {SECRET})\n')
    text = lockgen("check", "setup.sh", status=3).text
    assert SECRET not in text and "sometool" in text


def test_import_keeps_what_a_builder_stage_made(lockgen, stack, channel):
    image = "FROM nvidia/cuda:12.4.1-devel-ubuntu22.04\n"
    Path("Dockerfile").write_text(
        f"{image}RUN pip wheel einops==1.0 -w /w\n{image}COPY --from=0 /w /w\nRUN pip install server /w/*.whl\n"
    )
    lockgen("import", "Dockerfile", "new", "--python", "{}.{}".format(*sys.version_info))
    assert spec_of("new")[1]["requires"] == ["server", "einops==1.0"]


def test_import_lets_only_the_conda_pin_give_way_that_the_index_lacks(lockgen, stack, channel):
    stack.add("timm", "1.0.1")
    Path("setup.sh").write_text("conda install pytorch=2.5.1 timm=1.0.0 -c pytorch\n")
    lockgen("import", "setup.sh", "new")
    assert spec_of("new")[1]["requires"] == ["torch==2.5.1", "timm==1.0.*"]


def test_import_does_not_keep_the_wheel_that_breaks_the_plan(lockgen, stack, channel):
    stack.add("kernels", "1.0")
    wheel = "https://files.example/kernels-1.0+cu124torch2.4-py3-none-linux_x86_64.whl"
    Path("setup.sh").write_text(f"pip install server {wheel}\n")
    lockgen("import", "setup.sh", "new")
    assert spec_of("new")[1]["requires"] == ["server", "kernels==1.0"]


def test_an_unreachable_repository_needs_stand_ins(lockgen, stack, channel):
    url = "git+https://git.example/org/trainer.git@v1.0"
    Path("setup.sh").write_text(f"pip install {url}\n")
    lockgen("import", "setup.sh", "exact", status=3)
    assert spec_of("exact")[1]["requires"] == [url]
    assert not Path("envs/exact/lockgen.lock").exists()
    lockgen("import", "setup.sh", "near", "--stand-ins")
    text, spec = spec_of("near")
    assert spec["requires"] == ["trainer==1.0"]
    assert f"# A substitute for {url}" in text
    assert Path("envs/near/lockgen.lock").exists()


@pytest.mark.real
def test_the_example_is_rejected(lockgen):
    example = REPOSITORY / "docs/examples/setup.sh"
    (error,) = lockgen("check", example, "--python", "3.11", "--as-of", "2025-02-20", "--json", status=1).errors
    assert (error["code"], error["package"], error["line"]) == ("torch-changed", "flash-attn", 7)
