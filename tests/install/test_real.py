"""Real packages from the real registries."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.support.containers import build_image
from tests.support.repositories import write_files

pytestmark = pytest.mark.real

TARGET = '[target]\npython = "3.11"\nglibc = "2.28"\ndriver = "550"\ngpus = ["A100"]\n'
PIPS_OWN = {"pip", "setuptools", "wheel"}


def spec(folder, *requires, target=TARGET):
    return write_files(folder, {"env.toml": f"as-of = 2025-02-27\nrequires = {json.dumps(requires)}\n{target}"})


def tool(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(prefix):
    rows = json.loads(tool(find_uv_bin(), "pip", "list", "--format=json", "--python", prefix / "bin/python"))
    return {row["name"]: row["version"] for row in rows if row["name"] not in PIPS_OWN}


@pytest.fixture(scope="module")
def r1v_prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("real") / "r1v"
    yield prefix
    shutil.rmtree(prefix, ignore_errors=True)


@pytest.fixture
def r1v(lockgen, r1v_prefix):
    """Runs a command in it."""
    lockgen("create", "r1v", "--prefix", r1v_prefix, "--without", "flash-attn")
    return lambda *words, **options: lockgen("run", "r1v", "--prefix", r1v_prefix, "--", *words, **options)


def test_r1v_imports(r1v):
    code = (
        "import torch, vllm, xformers.ops\nfrom trl import GRPOTrainer\n"
        "from transformers import Qwen2_5_VLForConditionalGeneration\nprint(torch.__version__, vllm.__version__)"
    )
    assert r1v("python", "-c", code).stdout.splitlines()[-1] == "2.5.1+cu124 0.7.2"


def test_deepspeed_compiles_an_operator_with_the_environments_own_toolkit(r1v):
    assert "release 12.4" in r1v("nvcc", "--version").stdout
    code = "from deepspeed.ops.op_builder import CPUAdamBuilder; print(CPUAdamBuilder().load().adam_update)"
    assert "adam_update" in r1v("python", "-c", code).stdout


def test_the_guard_keeps_torch_activated_or_not(r1v, r1v_prefix, lockgen, monkeypatch):
    install = ("-m", "pip", "install", "torch==2.6.0")
    assert "(constraint) torch===2.5.1" in r1v("python", *install, status=1).text
    assert "No solution found" in r1v(find_uv_bin(), *install[1:], status=1).text
    monkeypatch.delenv("PIP_CONFIG_FILE")
    with pytest.raises(AssertionError, match=r"\(constraint\) torch===2\.5\.1"):
        tool(r1v_prefix / "bin/python", *install)
    lockgen("verify", "r1v", "--prefix", r1v_prefix)


def test_the_gpu_tests_run_or_say_that_there_is_no_gpu(r1v, r1v_prefix, lockgen):
    has_gpu = os.path.exists("/dev/nvidiactl")
    result = lockgen("verify", "r1v", "--prefix", r1v_prefix, "--gpu-test", status=0 if has_gpu else 3)
    assert ("passed its GPU test" if has_gpu else "torch finds no GPU on this machine") in result.text


def test_stock_tools_install_the_locks_and_the_exports(lockgen, tmp_path, monkeypatch):
    micromamba = shutil.which("micromamba") or pytest.skip("needs micromamba")
    monkeypatch.setenv("MAMBA_ROOT_PREFIX", str(tmp_path / "mamba"))
    # Wheels with and without binaries, an extra, and an sdist.
    folder = spec(tmp_path / "small", "safetensors", "requests[socks]", "docopt")
    lockgen("create", folder, "--prefix", tmp_path / "ours")
    ours, python, uv = installed(tmp_path / "ours"), tmp_path / "ours/bin/python", find_uv_bin()
    assert {"docopt", "pysocks", "safetensors"} < ours.keys()

    tool(uv, "sync", "--locked", "--python", python, cwd=folder)
    assert installed(folder / ".venv") == ours
    file = folder / "conda-lock.yml"
    tool(sys.executable, "-m", "conda_lock", "install", "--conda", micromamba, "-p", tmp_path / "conda-lock", file)
    tool(micromamba, "create", "-y", "-p", tmp_path / "micromamba", "-f", file)
    for prefix in (tmp_path / "conda-lock", tmp_path / "micromamba"):
        assert installed(prefix) == ours
        records = [{file.name for file in each.glob("conda-meta/*.json")} for each in (prefix, tmp_path / "ours")]
        assert records[0] == records[1]

    for kind, file in (("pylock", "pylock.toml"), ("requirements", "requirements.txt")):
        lockgen("export", folder, "--format", kind, "-o", file)
        for name, pip in (("uv", [uv, "pip", "install"]), ("pip", [sys.executable, "-m", "pip"])):
            tool(uv, "venv", "--python", python, venv := tmp_path / f"{kind}-{name}")
            tool(*pip, "--python", venv, *(["install", "--no-compile"] if name == "pip" else []), "-r", file)
            assert installed(venv) == ours


def test_a_layer_on_a_real_torch_by_the_dockerfiles_commands(lockgen, tmp_path, monkeypatch):
    image, base = tmp_path / "image", "registry.example/torch:2.5.1"
    lockgen("create", spec(tmp_path / "image-spec", "torch==2.5.1", "numpy"), "--prefix", image)
    shutil.rmtree(image / ".lockgen")
    (image / "pip.conf").unlink()
    lockgen("catalogue", "record-image", base, "--prefix", image)
    folder = spec(tmp_path / "train", "torchvision", target=f'[target]\nbase = "{base}"\ngpus = ["A100"]\n')
    assert lockgen("lock", folder, "--json").versions["torchvision"] == "0.20.1"
    inside = os.environ | {"PATH": f"{image}/bin:/usr/bin:/bin"}
    outside = os.environ | {"PATH": "/usr/bin:/bin"}
    assert "not that image" in lockgen("create", folder, status=1, env=outside).stderr

    text = lockgen("export", folder, "--format", "dockerfile").stdout
    assert f"\nFROM {base}\n" in text
    # A new image has none of this user's settings.
    inside["HOME"] = str(tmp_path / "root")
    entry = build_image(text, tmp_path / "opt", inside)
    assert installed(tmp_path / "opt/env").keys() == {"pillow", "torchvision"}
    code = (
        "import torch, torchvision\n"
        "print(torchvision.ops.nms(torch.tensor([[0., 0, 2, 2]] * 2), torch.ones(2), 0.5).tolist(), torch.__file__)"
    )
    assert tool(*entry, "python", "-c", code, env=inside).startswith(f"[0] {image}/lib/")
    assert "--nproc" in tool(*entry, "torchrun", "--help", env=inside)


def test_a_bundle_installs_with_no_network_no_python_and_empty_caches(lockgen, tmp_path):
    offline = ["unshare", "-rn"]
    if subprocess.run([*offline, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make a network namespace")
    lockgen("bundle", spec(tmp_path / "small", "numpy", "docopt"), "bundle")
    shutil.rmtree(tmp_path / "small")
    bare = {"HOME": str(tmp_path / "node"), "PATH": "/usr/bin:/bin"}
    launcher = [*offline, tmp_path / "bundle/lockgen"]
    tool(*launcher, "create", "--from", "bundle", env=bare)
    tool(*launcher, "verify", "bundle/envs/small", "--deep", env=bare)
    code = "import docopt, numpy; print(numpy.ones(3).sum())"
    assert tool(*launcher, "run", "bundle/envs/small", "--", "python", "-c", code, env=bare) == "3.0\n"
