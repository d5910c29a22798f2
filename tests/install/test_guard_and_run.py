import os
import shlex
import shutil
import subprocess

import pytest
from uv import find_uv_bin

from tests.support.world import SITE

MICROMAMBA = shutil.which("micromamba")


@pytest.fixture
def guarded(world, monkeypatch):
    # That setting would switch off the environment's own pip.conf too.
    monkeypatch.delenv("PIP_CONFIG_FILE")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", world.index.url)
    world.index.add_real("pip")
    world.index.add("pulls", "1.0", ["torch>=2.6"])
    (pip,) = [filename.split("-")[1] for filename in world.index.projects["pip"]]
    world.lock("torch==2.5.1", "paired==2.5.1", f"pip=={pip}")
    world.create()
    return world


def shell(script):
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True)


def activated(world, script):
    return shell(f"set -eu; source {shlex.quote(str(world.prefix / 'bin/activate'))}; {script}")


def test_pip_is_stopped_without_activation(guarded):
    pip = shlex.join([str(guarded.prefix / "bin/python"), "-m", "pip", "install"])
    refused = shell(f"{pip} pulls")
    assert refused.returncode and "(constraint) torch===2.5.1" in refused.stdout + refused.stderr
    assert shell(f"{pip} alpha").returncode == 0
    assert [error["package"] for error in guarded.verify(status=1).errors] == ["alpha"]
    assert shell(f"PIP_CONSTRAINT=/dev/null {pip} pulls").returncode == 0


@pytest.mark.parametrize("variable", ["PIP_CONSTRAINT", "PIP_CONFIG_FILE"])
def test_pip_is_stopped_where_a_variable_overrides_its_settings(guarded, monkeypatch, tmp_path, variable):
    (tmp_path / "image.txt").write_text("beta==1.0\n")
    monkeypatch.setenv(variable, str(tmp_path / "image.txt") if variable == "PIP_CONSTRAINT" else os.devnull)
    refused = activated(guarded, "python -m pip install torch==2.6.0")
    assert refused.returncode and "(constraint) torch===2.5.1" in refused.stdout + refused.stderr


def test_uv_is_stopped_once_activated_and_the_guard_can_be_lifted(guarded):
    uv = f"{find_uv_bin()} pip install --no-cache"
    for wish in ("torch==2.6.0", "paired==2.6.0", "pulls"):
        assert "No solution found" in activated(guarded, f"{uv} {wish}").stderr
    assert activated(guarded, f"{uv} alpha").returncode == 0
    assert (guarded.site / "alpha").exists()
    (guarded.prefix / ".lockgen/constraints.txt").write_text("")
    assert activated(guarded, f"{uv} torch==2.6.0").returncode == 0
    assert "guard" in [finding["code"] for finding in guarded.verify(status=1).json["findings"]]
    guarded.create()
    assert "No solution found" in activated(guarded, f"{uv} torch==2.6.0").stderr


@pytest.mark.skipif(not MICROMAMBA, reason="micromamba is not installed")
def test_conda_is_stopped_and_its_activation_sets_the_guard(world, tmp_path, monkeypatch):
    world.channel.add("pytorch", "2.6.0")
    world.channel.add("tool", "1.0")
    world.prefix = tmp_path / "mamba/envs/toy"
    monkeypatch.setenv("MAMBA_ROOT_PREFIX", str(tmp_path / "mamba"))
    monkeypatch.setenv("MAMBA_EXE", MICROMAMBA)
    world.lock("torch==2.5.1")
    activate = world.call("create", "toy", "--json").json["activate"]
    assert activate == "micromamba activate toy"
    enter = f'eval "$({MICROMAMBA} shell hook -s bash)"; {activate}'
    done = shell(f'{enter}; echo "$UV_CONSTRAINT"; micromamba deactivate; echo "${{UV_CONSTRAINT-unset}}"')
    assert done.stdout.split() == [(world.prefix / ".lockgen/constraints.txt").as_uri(), "unset"]
    install = f"{enter}; micromamba install -y --override-channels -c {world.server.root}/conda-forge"
    refused = shell(f"{install} pytorch")
    assert refused.returncode and "pin" in refused.stdout + refused.stderr
    assert shell(f"{install} tool").returncode == 0
    assert [error["package"] for error in world.verify(status=1).errors] == ["tool"]
    world.create()
    assert not (world.prefix / "share/tool.txt").exists()


def test_the_users_own_pip_settings_and_pins_are_kept(world):
    world.lock("torch==2.5.1")
    world.create()
    for path, line in (("pip.conf", "[global]\ntimeout = 5\n"), ("conda-meta/pinned", "ffmpeg 6.*\n")):
        with (world.prefix / path).open("a") as file:
            file.write(line)
    world.create()
    assert "timeout = 5" in (world.prefix / "pip.conf").read_text()
    assert (world.prefix / "conda-meta/pinned").read_text().count("ffmpeg 6.*") == 1
    assert not world.verify().json["findings"]


def test_run_passes_arguments_input_and_status(world):
    world.channel.add("hooked", "1.0", files={"etc/conda/activate.d/hooked.sh": 'echo noise; export HOOKED="yes$#"\n'})
    world.lock("alpha==1.0", "beta==1.0", conda=["hooked"])
    world.create("--without", "beta")
    code = "import alpha, os, sys; print(sys.argv[1:], input(), os.environ['HOOKED']); sys.exit(7)"
    command = world.command("run", "--", "python", "-c", code, "a b", "--json", "$HOME")
    done = subprocess.run(command, input="typed\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "['a b', '--json', '$HOME'] typed yes0\n")
    assert "made without beta" in done.stderr
    plain = subprocess.run(world.command("run", "echo", "-q", "--", "--prefix"), capture_output=True, text=True)
    assert plain.stdout == "-q -- --prefix\n"
    world.lock("alpha==2.0")
    done = subprocess.run(world.command("run", "--", "no-such-program"), capture_output=True, text=True)
    assert done.returncode == 127 and "the lock has changed" in done.stderr


@pytest.mark.parametrize("program", ["bash", "sh"])
def test_activation_is_undone_whatever_the_folder_is_called(world, tmp_path, monkeypatch, program):
    world.prefix = tmp_path / "it's $(touch x) `y` é"
    world.lock("alpha==1.0")
    with monkeypatch.context() as earlier:
        # Such a path is refused for a new environment, but one that exists can still be updated.
        earlier.setattr("lockgen.install.create.require_plain_path", lambda _: None)
        world.create()
    world.create()
    script = 'env | sort > before; . "$1"; . "$1"; python -c "import alpha"; deactivate; env | sort > after'
    variables = os.environ | {"UV_CONSTRAINT": "mine.txt", "VIRTUAL_ENV": "/other"}
    subprocess.run([program, "-euc", script, "-", world.prefix / "bin/activate"], env=variables, check=True)
    assert (tmp_path / "before").read_text() == (tmp_path / "after").read_text()
    assert not (tmp_path / "x").exists()


def test_a_torch_in_the_users_site_is_kept_out(world):
    world.lock("torch==2.5.1")
    world.create()
    assert activated(world, "echo $PYTHONNOUSERSITE").stdout == "1\n"
    assert (world.prefix / SITE / "torch").exists()


def test_compilers_for_packages_that_compile_at_run_time(world):
    world.index.add("deepspeed", "0.15.4")
    world.lock("torch==2.5.1", "deepspeed==0.15.4")
    world.create()
    done = activated(world, 'nvcc --version; "$CUDA_HOME/bin/nvcc"; deactivate; echo "$PATH ${CUDA_HOME-unset}"')
    assert done.stdout == "release 12.4\nrelease 12.4\n/usr/bin:/bin unset\n"
    (world.prefix / "opt/toolchain/bin/nvcc").unlink()
    assert world.verify(status=1).errors[0]["package"] == "cuda-nvcc"
    world.create()
    shutil.rmtree(world.prefix / "opt/cuda")
    world.verify(status=1)
    world.create()
    assert activated(world, "nvcc").stdout == "release 12.4\n"
    world.lock("torch==2.5.1")
    world.create()
    assert not list((world.prefix / "opt").iterdir())
    world.verify("--deep")
