import json
import shutil

import pytest

MARK = "[build.ext]\n"


@pytest.fixture
def builds(world, tmp_path):
    """Locks the extension for a torch. `log` lists the torches that setup.py has run beside."""
    world.add_extension()

    def lock(torch, **env):
        settings = ", ".join(f"{name} = {json.dumps(str(value))}" for name, value in {"BUILD_LOG": log, **env}.items())
        world.lock(f"torch=={torch}", "ext==1.0", more=f"{MARK}env = {{ {settings} }}\n", needs={"ext": ("torch",)})

    log = lock.log = tmp_path / "builds.log"
    return lock


def built_for(world):
    return world.python("import ext, torch; assert ext.BUILT_FOR == torch.__version__; print(ext.BUILT_FOR)")


def test_follows_torch_there_and_back(world, builds, cache_dir):
    for torch in ("2.5.1", "2.6.0"):
        builds(torch)
        assert world.create().json["installed"] == ["ext", "torch"]
        assert built_for(world) == torch
        record = json.loads((world.site / "ext-1.0.dist-info/lockgen-build.json").read_text())
        assert record["built-for"]["torch"] == torch
    before = builds.log.read_text()
    builds("2.5.1")
    assert "another build" in world.verify(status=1).errors[0]["message"]
    world.create()
    assert built_for(world) == "2.5.1" and builds.log.read_text() == before
    assert not [path for path in (cache_dir / "stages").iterdir() if path.is_dir()]
    shutil.rmtree(cache_dir / "builds")
    assert world.create().json["changed"] is False


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"FAIL_ON": "2.6.0"}, "does not compile"), ({"AT_IMPORT": "raise ImportError('undefined symbol')"}, "undefined")],
)
def test_a_bad_build_leaves_the_working_environment(world, builds, fault, words):
    builds("2.5.1")
    world.create()
    before = world.snapshot()
    builds("2.6.0", **fault)
    result = world.create(status=None)
    assert result.status and words in json.dumps(result.errors)
    assert world.snapshot() == before
    builds("2.5.1")
    world.verify("--deep")


def test_an_extension_cannot_be_built_without_torch(world, builds):
    builds("2.5.1")
    assert world.create("--without", "torch", status=2).errors[0]["fix"] == "add --without ext"


def test_a_plain_sdist_installs(world):
    world.index.add_real("setuptools")
    world.index.add("wheel", "0.45")
    world.index.add_sdist("plain", "1.0")
    world.lock("plain==1.0")
    world.create()
    assert world.python("import plain; print(plain.__version__)") == "1.0"
    world.verify("--deep")


def test_an_sdist_is_built_with_what_its_setup_py_imports(world):
    world.index.add_real("setuptools", "pip")
    world.index.add("wheel", "0.45")
    world.index.add("six", "1.0", files={"six/__init__.py": "def dropped(): ..."})
    world.index.add("six", "2.0")
    script = "import pip, setuptools\nfrom six import dropped\n"
    script += "setuptools.setup(name='old', version='1.0', packages=['old'])\n"
    world.index.add_sdist("old", "1.0", files={"setup.py": script})
    world.write_spec("old==1.0")
    world.create()
    assert world.python("import old; print(old.__version__)") == "1.0"
    assert not (world.site / "six").exists()


@pytest.mark.parametrize("editable", ["", "-e "])
def test_a_local_project(world, editable):
    world.index.add_real("setuptools")
    world.index.add("wheel", "0.45")
    project = world.folder / "my project"
    project.mkdir(parents=True)
    (project / "setup.py").write_text(
        "from setuptools import setup\nsetup(name='mine', version='1', py_modules=['mine'])\n"
    )
    (project / "mine.py").write_text("N = 1\n")
    world.write_spec(f"{editable}./my project")
    world.create()
    origin = json.loads((world.site / "mine-1.dist-info/direct_url.json").read_text())
    assert origin == {"url": project.as_uri(), "dir_info": {"editable": bool(editable)}}
    (project / "mine.py").write_text("N = 22\n")
    world.verify(status=0 if editable else 1)
    world.create()
    assert world.python("import mine; print(mine.N)") == "22"
    # A Dockerfile installs the heavy packages before it copies the project.
    shutil.rmtree(project)
    world.create("--without", "mine")
    world.verify()
