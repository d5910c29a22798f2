import json
import os
import shutil
import subprocess

import pytest

from tests.support.wheels import LINUX
from tests.support.world import conda_distribution

RELEASES = "https://releases.example/v1/"
LABEL = "cu12torch2.5cxx11abiFALSE"


def test_installs_the_lock_and_then_has_nothing_to_do(world):
    world.lock("torch==2.5.1", "paired==2.5.1", "alpha==1.0")
    assert world.create().json["installed"] == ["alpha", "paired", "torch"]
    assert world.python("import alpha, torch; print(alpha.__version__, torch.__version__)") == "1.0 2.5.1"
    assert (world.prefix / "conda-meta/history").exists()
    record = json.loads((world.site / "paired-2.5.1.dist-info/lockgen-build.json").read_text())
    assert "2.5.1" in json.dumps(record["built-for"])
    assert not (world.site / "alpha-1.0.dist-info/direct_url.json").exists()
    world.verify("--deep")
    world.index.requests.clear()
    assert world.create().json["changed"] is False
    assert not world.index.requests


def test_changes_only_what_differs(world):
    world.channel.add("tool", "1.0")
    world.lock("torch==2.5.1", "alpha==1.0", "beta==1.0", conda=["tool"])
    world.create()
    untouched = (world.site / "torch-2.5.1.dist-info/RECORD").stat()
    world.downloads()
    world.lock("torch==2.5.1", "alpha==2.0")
    result = world.create().json
    assert (result["installed"], result["removed"]) == (["alpha"], ["beta"])
    assert world.downloads() == ["alpha-2.0-py3-none-any.whl"]
    assert (world.site / "torch-2.5.1.dist-info/RECORD").stat().st_mtime_ns == untouched.st_mtime_ns
    assert not (world.site / "beta").exists() and not (world.prefix / "share/tool.txt").exists()
    assert (world.site / "pip/from_conda.py").exists()


def test_bytecode_is_compiled_on_request_and_is_no_drift(world):
    world.index.add("odd", "1.0", files={"odd/template.py": "{% not python %}", "odd/unused.py": ""})
    world.lock("odd==1.0")
    world.create()
    assert not list(world.site.rglob("unused.*.pyc"))
    world.create("--compile-bytecode")
    assert list(world.site.glob("odd/__pycache__/unused.*.pyc"))
    world.verify("--deep")
    world.lock("alpha==1.0")
    world.create()
    assert not (world.site / "odd").exists()


def test_a_warm_cache_needs_no_network(world):
    world.lock("torch==2.5.1", "alpha==1.0")
    world.create()
    shutil.rmtree(world.prefix)
    shutil.rmtree(os.environ["LOCKGEN_CACHE_DIR"] + "/listings")
    world.index.fail("/", 500)
    world.server.fail("/", 500)
    world.create()
    world.verify("--deep")


def test_a_stale_lock_is_refused_with_the_command(world):
    world.lock("alpha==1.0")
    world.write_spec("alpha==2.0")
    (error,) = world.create(status=1).errors
    assert (error["code"], error["fix"]) == ("drift", "lockgen lock toy")
    assert not world.prefix.exists()


def test_a_spec_with_no_lock_is_locked_first(world):
    world.write_spec("alpha<2")
    assert world.create().versions["alpha"] == "1.0"
    assert (world.folder / "lockgen.lock").exists()


@pytest.mark.parametrize("path", ["my env/notes.txt", "my env"])
def test_never_overwrites_what_it_did_not_make(world, tmp_path, path):
    world.lock("alpha==1.0")
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).write_text("mine")
    assert world.create(status=1).errors[0]["code"] == "prefix-taken"
    assert (tmp_path / path).read_text() == "mine" and not (world.prefix / ".lockgen").exists()


def test_the_users_uv_settings_change_nothing(world, monkeypatch, tmp_path):
    world.lock("alpha==1.0")
    (tmp_path / "uv.toml").write_text('[pip]\ntarget = "elsewhere"\nno-binary = [":all:"]\n')
    (tmp_path / "pins.txt").write_text("alpha==2.0\n")
    for name, file in {"UV_CONFIG_FILE": "uv.toml", "UV_CONSTRAINT": "pins.txt", "UV_OVERRIDE": "pins.txt"}.items():
        monkeypatch.setenv(name, str(tmp_path / file))
    world.create()
    assert world.python("import alpha; print(alpha.__version__)") == "1.0"


def test_leaving_out_is_said_recorded_and_undone(world):
    world.lock("alpha==1.0", "beta==1.0", needs={"alpha": ("beta",)})
    for result in (world.create("--without", "Beta"), world.verify()):
        (finding,) = result.json["findings"]
        assert finding["severity"] == "warning" and "alpha needs it" in finding["message"]
    assert not (world.site / "beta").exists()
    assert world.create().json["installed"] == ["beta"]
    assert not world.verify().json["findings"]
    assert world.create("--without", "alfa", status=2).errors[0]["fix"] == "did you mean alpha?"
    assert "no recipe" in world.create("--build", "alpha", status=2).errors[0]["message"]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_package_on_both_sides_is_pips_and_then_condas_again(world, version):
    world.channel.add("alpha", "1.0", files=conda_distribution("alpha", "1.0"))
    world.lock(f"alpha=={version}", conda=["alpha"])
    world.create()
    assert (world.site / "alpha/data.txt").exists() and not (world.site / "alpha/from_conda.py").exists()
    world.verify("--deep")
    assert world.create().json["changed"] is False
    world.lock("beta==1.0", conda=["alpha"])
    world.create()
    assert (world.site / "alpha/from_conda.py").exists() and not (world.site / "alpha/data.txt").exists()
    world.verify("--deep")


def test_wheels_that_share_a_file(world):
    for name in ("left", "right"):
        world.index.add(name, "1.0", files={"shared/who.txt": name})
    world.lock("left==1.0", "right==1.0")
    world.create()
    world.verify("--deep")
    world.lock("left==1.0")
    world.create()
    assert (world.site / "shared/who.txt").read_text() == "left"


def test_a_moved_environment_is_refused_and_then_mended(world):
    world.index.add(
        "tool", "1.0", files={"tool-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = os:getcwd\n"}
    )
    world.lock("tool==1.0")
    world.create()
    world.prefix = world.prefix.rename(world.prefix.with_name("moved"))
    assert "moved" in world.verify(status=1).errors[0]["message"]
    world.create()
    assert str(world.prefix) in (world.prefix / "bin/tool").read_text()
    world.verify("--deep")


class TestPrebuiltWheel:
    @pytest.fixture
    def wheel(self, world, catalogue_rows):
        catalogue_rows('[[package]]\nname = "flash-attn"\nimports = ["flash_attn"]\nbuild.requires = ["setuptools"]\n')
        world.add_extension("flash-attn", "2.7.4.post1")
        files = {"flash_attn/which.txt": "prebuilt"}
        filename, content = world.add_elsewhere(
            "flash-attn", "2.7.4.post1", RELEASES, label=LABEL, tag=LINUX, files=files
        )
        world.lock("torch==2.5.1", "flash-attn==2.7.4.post1")
        world.downloads()
        world.server.put(f"/mirror/v1/{filename}", content)
        return filename

    def mirror(self, world):
        return "--mirror", f"https://releases.example={world.server.root}/mirror"

    def test_out_of_reach_is_found_before_any_download(self, world, wheel):
        (error,) = world.create(status=3).errors
        assert wheel in error["message"]
        assert all(flag in error["fix"] for flag in ("--mirror", "--build flash-attn", "--without flash-attn"))
        assert not world.downloads() and not world.prefix.exists()

    def test_through_a_mirror_and_then_from_the_cache(self, world, wheel):
        world.create(*self.mirror(world))
        assert (world.site / "flash_attn/which.txt").read_text() == "prebuilt"
        assert world.create().json["changed"] is False
        shutil.rmtree(world.prefix)
        world.create()
        world.verify("--deep")

    def test_a_wrong_hash_is_never_installed(self, world, wheel):
        _, other = world.add_elsewhere("flash-attn", "2.7.4.post1", RELEASES, label=LABEL, tag=LINUX)
        world.server.put(f"/mirror/v1/{wheel}", other)
        assert world.create(*self.mirror(world), status=3).errors[0]["code"] == "hash-mismatch"
        assert not (world.site / "flash_attn").exists()

    def test_a_new_label_alone_replaces_the_binary(self, world, wheel):
        world.create(*self.mirror(world))
        options = {"label": LABEL.replace("2.5", "2.6"), "tag": LINUX, "files": {"flash_attn/which.txt": "2.6"}}
        filename, content = world.add_elsewhere("flash-attn", "2.7.4.post1", RELEASES, **options)
        world.server.put(f"/mirror/v1/{filename}", content)
        world.lock("torch==2.6.0", "flash-attn==2.7.4.post1")
        assert "another build" in world.verify(status=1).errors[0]["message"]
        world.create(*self.mirror(world))
        assert (world.site / "flash_attn/which.txt").read_text() == "2.6"

    def test_built_in_its_place_until_a_plain_create(self, world, wheel):
        world.create("--build", "flash_attn")
        assert world.python("import flash_attn; print(flash_attn.BUILT_FOR)") == "2.5.1"
        assert [finding["code"] for finding in world.verify().json["findings"]] == ["built-here"]
        assert world.create(*self.mirror(world)).json["installed"] == ["flash-attn"]


class TestDefaultPrefix:
    def test_with_no_conda(self, world, tmp_path):
        world.lock("alpha==1.0")
        last = world.call("create", "toy").stdout.splitlines()[-1]
        script = f'{last.partition(": ")[2]}; python -c "import alpha"'
        subprocess.run(["bash", "-ec", script], check=True)
        world.call("verify", "toy")

    def test_with_conda_and_from_a_job_without_it(self, world, tmp_path, monkeypatch):
        (tmp_path / "miniforge/conda-meta").mkdir(parents=True)
        monkeypatch.setenv("CONDA_EXE", str(tmp_path / "miniforge/bin/conda"))
        world.lock("alpha==1.0")
        result = world.call("create", "toy", "--json").json
        assert (result["prefix"], result["activate"]) == (str(tmp_path / "miniforge/envs/toy"), "conda activate toy")
        monkeypatch.delenv("CONDA_EXE")
        assert world.call("verify", "toy", "--json").json["prefix"] == result["prefix"]

    def test_where_condas_settings_put_environments(self, world, tmp_path, monkeypatch):
        (tmp_path / "condarc").write_text("envs_dirs:\n  - $SCRATCH/envs\n")
        for name, path in {"CONDA_EXE": "bin/conda", "CONDARC": "condarc", "SCRATCH": "scratch"}.items():
            monkeypatch.setenv(name, str(tmp_path / path))
        world.lock("alpha==1.0")
        assert world.call("create", "toy", "--json").json["prefix"] == str(tmp_path / "scratch/envs/toy")

    def test_another_project_with_the_same_name_is_refused(self, world, tmp_path):
        world.lock("alpha==1.0")
        world.call("create", "toy")
        world.folder = tmp_path / "other" / "toy"
        world.lock("beta==1.0")
        assert "another spec" in world.call("create", world.folder, status=1).stderr
