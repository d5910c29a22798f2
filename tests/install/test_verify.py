"""Each kind of drift is provoked, must be reported under the right name, and must be fixed by a plain create."""

import json
import os
import shutil

import pytest

from tests.support.wheels import make_wheel


def overwrite(file, *, keep_date=False):
    """In place and to the same size, so that the cache's hard link is damaged too."""
    before = file.stat()
    with file.open("r+b") as opened:
        opened.write(b"#")
    if keep_date:
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def another_build(world):
    filename, content = make_wheel("alpha", "1.0", files={"alpha/data.txt": "rebuilt"})
    (world.folder / filename).write_bytes(content)
    world.uv("install", "--reinstall", world.folder / filename)


def edit_conda_record(world, **changes):
    (file,) = world.prefix.glob("conda-meta/tool-*.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def extra_conda_package(world):
    record = json.loads(next(world.prefix.glob("conda-meta/tool-*.json")).read_text())
    record |= {"name": "stray", "files": [], "paths_data": {"paths": [], "paths_version": 1}}
    (world.prefix / "conda-meta/stray-1.0-0.json").write_text(json.dumps(record))


DRIFTS = {
    "missing": ("alpha", "is missing", lambda world: world.uv("uninstall", "alpha")),
    "extra": ("beta", "not in the lock", lambda world: world.uv("install", "beta")),
    "version": ("alpha", "is 2.0, but the lock has 1.0", lambda world: world.uv("install", "alpha==2.0")),
    "build": ("alpha", "another build", another_build),
    "deleted file": ("alpha", "1 file", lambda world: (world.site / "alpha/data.txt").unlink()),
    "emptied file": ("alpha", "1 file", lambda world: (world.site / "alpha/data.txt").write_text("")),
    "edited file": ("alpha", "1 file", lambda world: overwrite(world.site / "alpha/data.txt")),
    "no record": ("alpha", "no RECORD", lambda world: (world.site / "alpha-1.0.dist-info/RECORD").unlink()),
    "twice": ("alpha", "2 times", lambda world: (world.site / "alpha-0.9.dist-info").mkdir()),
    "build record": ("paired", "1 file", lambda world: next(world.site.glob("paired-*/lockgen-build.json")).unlink()),
    "conda missing": ("tool", "is missing", lambda world: next(world.prefix.glob("conda-meta/tool-*")).unlink()),
    "conda cut": ("tool", "is missing", lambda world: next(world.prefix.glob("conda-meta/tool-*")).write_text("{")),
    "conda extra": ("stray", "not in the lock", extra_conda_package),
    "conda build": ("tool", "not the locked file", lambda world: edit_conda_record(world, sha256="0" * 64)),
    "conda edited": ("tool", "1 file", lambda world: overwrite(world.prefix / "share/tool.txt")),
    "no python": ("python", "1 file", lambda world: (world.prefix / "bin/python").unlink()),
}


@pytest.fixture
def made(world):
    world.channel.add("tool", "1.0")
    world.lock("torch==2.5.1", "paired==2.5.1", "alpha==1.0", conda=["tool"])
    world.create()
    return world


def contents(world):
    volatile = ("conda-meta", "uv_cache.json", "RECORD")
    return {path: text for path, text in world.snapshot().items() if not set(volatile) & set(path.parts)}


@pytest.mark.parametrize("kind", DRIFTS)
def test_drift_is_seen_and_mended(made, kind):
    package, words, tamper = DRIFTS[kind]
    before = contents(made)
    tamper(made)
    (error,) = made.verify(status=1).errors
    assert error["package"] == package and words in error["message"]
    assert error["fix"].startswith("lockgen create")
    made.create()
    made.verify("--deep")
    assert contents(made) == before


def test_a_spec_that_has_moved_on_is_a_warning(made):
    spec = made.folder / "env.toml"
    spec.write_text(f"as-of = 2030-01-01\n{spec.read_text()}")
    (warning,) = [each for each in made.verify().json["findings"] if each["code"] == "drift"]
    assert "as-of" in warning["message"] and warning["fix"].startswith("lockgen lock")


def test_the_same_wheel_installed_again_is_no_drift(made):
    made.uv("install", "--reinstall", "alpha==1.0")
    os.utime(made.site / "torch/__init__.py")
    made.verify()


@pytest.mark.parametrize("path", ["site-packages/alpha/data.txt", "share/tool.txt"])
def test_silent_damage_through_a_hard_link(made, path):
    file = next(made.prefix.rglob(path))
    intact = file.read_bytes()
    assert file.stat().st_nlink > 1
    overwrite(file, keep_date=True)
    made.verify()
    made.verify("--deep", status=1)
    made.create()
    assert file.read_bytes() == intact
    shutil.rmtree(made.prefix)
    made.create()
    assert file.read_bytes() == intact


@pytest.mark.parametrize("path", ["site-packages/alpha/data.txt", "share/tool.txt"])
def test_an_edit_in_one_environment_does_not_reach_a_new_one(made, path):
    file = next(made.prefix.rglob(path))
    intact = file.read_bytes()
    overwrite(file)
    made.prefix = made.prefix.with_name("second")
    made.create()
    assert next(made.prefix.rglob(path)).read_bytes() == intact


def test_a_wheel_whose_own_record_is_wrong_settles(world):
    import io
    import zipfile

    filename, content = make_wheel("sloppy", "1.0", files={"sloppy/data.txt": "listed"})
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(packed, "w") as wheel:
        for entry in source.infolist():
            wheel.writestr(entry, b"patch!" if entry.filename == "sloppy/data.txt" else source.read(entry))
    world.index.add_file("sloppy", filename, packed.getvalue())
    world.lock("sloppy==1.0")
    world.create()
    world.verify("--deep", status=None)
    world.create()
    world.verify("--deep")
    overwrite(world.site / "sloppy/data.txt")
    world.verify(status=1)


def test_a_changed_lock_is_drift(made):
    made.lock("torch==2.6.0", "paired==2.6.0", "alpha==1.0", conda=["tool"])
    assert {error["package"] for error in made.verify(status=1).errors} == {"torch", "paired"}


def test_nothing_created(world):
    world.lock("alpha==1.0")
    assert world.verify(status=1).errors[0]["code"] == "not-created"


class TestGpuTests:
    """The harness, on a toy torch that claims a GPU when told to. No kernel runs here."""

    @pytest.fixture(autouse=True)
    def toy(self, world, catalogue_rows):
        files = {
            "torch/__init__.py": "from torch import cuda\n",
            "torch/cuda.py": "import os\ndef is_available(): return 'TOY_GPU' in os.environ\n",
        }
        world.index.add("torch", "2.5.0", files=files)
        world.index.add("paired", "2.5.0", ["torch==2.5.0"], tag="py3-none-manylinux_2_17_x86_64")
        catalogue_rows(
            """
            [[package]]
            name = "torch"
            gpu_test = "import torch, os; assert os.environ['UV_CONSTRAINT']"
            [[package]]
            name = "paired"
            gpu_test = "import os; assert os.environ['TOY_GPU'] == 'sound', 'results differ'"
            """
        )
        world.lock("torch==2.5.0", "paired==2.5.0")
        world.create()

    def test_with_no_gpu_it_cannot_decide(self, world):
        assert world.verify("--gpu-test", status=3).errors[0]["code"] == "no-gpu"

    def test_passing_and_failing(self, world, monkeypatch):
        monkeypatch.setenv("TOY_GPU", "sound")
        findings = world.verify("--gpu-test").json["findings"]
        assert [(each["package"], "passed" in each["message"]) for each in findings] == [
            ("torch", True),
            ("paired", True),
        ]
        monkeypatch.setenv("TOY_GPU", "faulty")
        (error,) = world.verify("--gpu-test", status=1).errors
        assert error["package"] == "paired" and "results differ" in error["detail"][-1]
