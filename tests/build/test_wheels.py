import ctypes
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import replace

import psutil
import pytest

from lockgen.artifacts import fetch_artifact
from lockgen.backends.conda.prefix import fetch_conda, install_conda
from lockgen.install.build.cache import build_key
from lockgen.install.build.toolkit import TOOLCHAIN, lay_out_runtime_toolkit
from lockgen.install.build.wheels import build_wheel, cached_wheel
from lockgen.model.build import Artifact
from lockgen.model.errors import Undecided
from lockgen.model.origin import FromIndex, Git, pytorch_index
from lockgen.model.spec import BuildSettings
from lockgen.model.target import Gpu
from lockgen.report.findings import render
from tests.support.builds import TOY_EXTENSION, write_project

BUILD_ELSEWHERE = """
import pickle, sys
from lockgen.install.build.wheels import build_wheel
from lockgen.session import Session
print(build_wheel(Session.open(), *pickle.loads(bytes.fromhex(sys.argv[1]))))
"""


def build(bench, lock, python, name="toy", **options):
    return build_wheel(bench.session(), lock, name, bench.folder, python, **options)


def start_build(bench, lock, python):
    order = pickle.dumps((lock, "toy", bench.folder, python)).hex()
    command = [sys.executable, "-c", BUILD_ELSEWHERE, order]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def library_of(wheel):
    return ctypes.CDLL(zipfile.ZipFile(wheel).extract("toy/libtoy.so", tempfile.mkdtemp(dir=".")))


def recording(bench, more=""):
    """The toy extension, which notes each object that it begins to compile."""
    return TOY_EXTENSION | {"before.sh": f"echo $1 >> {bench.folder}/compiled\n{more}"}


def compiled(bench):
    return sorted((bench.folder / "compiled").read_text().split())


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_wheel_follows_torch_and_changing_back_costs_nothing(bench):
    toy = bench.sdist(files=recording(bench))
    for torch, minor, compilers in (("2.5.1", 5, 2), ("2.6.0", 6, 4), ("2.5.1", 5, 4)):
        wheel = build(bench, bench.lock(bench.torch(torch), toy), bench.python(torch))
        assert (library_of(wheel).built_for(), len(compiled(bench))) == (minor, compilers)
    assert "toy: 2 of 2 files" in bench.transcript.lines
    assert any(line.startswith("Building toy 1.0 for torch 2.6.0: up to 2 files") for line in bench.transcript.lines)


def test_the_key_covers_everything_that_goes_into_a_wheel(bench):
    torch, toy = bench.torch(cuda="12.4"), bench.sdist()
    lock = bench.lock(torch, toy)
    recipe = lock.recipes["toy"]
    variant = replace(torch, artifact=Artifact(FromIndex(pytorch_index("cu124")), "torch-2.5.1+cu124.whl", "2" * 64))
    others = [
        bench.lock(variant, toy),
        bench.lock(torch, toy, gpus=(Gpu("A100", 80),)),
        bench.lock(torch, toy, settings={"toy": BuildSettings(env={"FAST": "1"})}),
        replace(lock, target=replace(lock.target, python=type(lock.target.python)("3.7"))),
        replace(lock, toolchains={key: packages[1:] for key, packages in lock.toolchains.items()}),
        replace(lock, recipes={"toy": replace(recipe, requires=recipe.requires[1:])}),
        replace(lock, recipes={"toy": replace(recipe, source=replace(recipe.source, sha256="3" * 64))}),
    ]
    keys = {build_key(each, "toy", bench.folder) for each in (lock, *others)}
    assert len(keys) == 1 + len(others)
    same_gpu = bench.lock(torch, toy, gpus=(Gpu("H200", 90),))
    assert build_key(same_gpu, "toy", bench.folder / "elsewhere") in keys


def test_the_users_variables_do_not_leak_in(bench, monkeypatch):
    settings = {"toy": BuildSettings(env={"FAST": "a b"})}
    lock = bench.lock(bench.torch(cuda="12.4"), bench.sdist(), settings=settings)
    for name in ("CUDA_HOME", "CC", "CXX", "CFLAGS", "CPATH", "LD_LIBRARY_PATH", "TORCH_CUDA_ARCH_LIST"):
        monkeypatch.setenv(name, "/leaked")
    monkeypatch.setenv("PATH", "/leaked", prepend=os.pathsep)
    variables = json.loads(zipfile.ZipFile(build(bench, lock, bench.python())).read("toy/variables.json"))
    assert "/leaked" not in str(variables)
    assert (variables["FAST"], variables["TORCH_CUDA_ARCH_LIST"]) == ("a b", "9.0")
    assert variables["PATH"].startswith(variables["CUDA_HOME"] + "/bin:")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_build_leaves_no_compiler_and_resumes_in_a_new_environment(bench, monkeypatch, stop):
    monkeypatch.setenv("MAX_JOBS", "1")
    stalled = bench.folder / "stalled"
    stall = (
        f"if [ $(wc -l < {bench.folder}/compiled) = 2 ]; then\n"
        f"echo half > $1; echo $$ > {stalled}.new; mv {stalled}.new {stalled}; exec sleep 60\nfi\n"
    )
    lock = bench.lock(bench.torch(), bench.sdist(files=recording(bench, stall)))
    first = start_build(bench, lock, bench.python(name="first"))
    wait_for(stalled.exists)
    compiler = psutil.Process(int(stalled.read_text()))
    first.send_signal(stop)
    first.communicate()
    wait_for(lambda: not is_alive(compiler))
    shutil.rmtree(bench.folder / "first")

    library = library_of(build(bench, lock, bench.python(name="second")))
    assert (library.built_for(), library.answer()) == (5, 42)
    assert len(compiled(bench)) == 3
    assert "Resuming: 1 already compiled." in bench.transcript.lines


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_two_processes_build_once(bench):
    lock, python = bench.lock(bench.torch(), bench.sdist(files=recording(bench, "sleep 0.5"))), bench.python()
    builders = [start_build(bench, lock, python) for _ in range(2)]
    assert len({builder.communicate()[0] for builder in builders}) == 1
    assert [builder.returncode for builder in builders] == [0, 0]
    assert compiled(bench) == ["a.o", "b.o"]


def test_a_failure_shows_the_first_real_error_and_the_log(bench):
    lock = bench.lock(bench.torch(), bench.sdist(files=TOY_EXTENSION | {"b.c": "int f(void) { return nonesuch; }\n"}))
    with pytest.raises(Undecided) as raised:
        build(bench, lock, bench.python())
    (finding,) = raised.value.problems
    assert "b.c:1:22: error" in finding.detail[0]
    with open(render(finding).message.rpartition(" is ")[2]) as log:
        assert "CalledProcessError" in log.read()
    assert cached_wheel(bench.session(), lock, "toy", bench.folder) is None


def test_a_setup_script_cannot_download(bench, server):
    script = f"import urllib.request\nurllib.request.urlopen({server.put('/ready.whl', b'unhashed')!r})\n"
    plain = bench.sdist("plain", files={"setup.py": script}, extension=False)
    with pytest.raises(Undecided) as raised:
        build(bench, bench.lock(plain), bench.python(), "plain")
    assert "not in the lock" in render(raised.value.problems[0]).fix
    assert "/ready.whl" not in [path for _, path, _ in server.requests]


def test_a_changed_local_source_rebuilds_and_the_folder_stays_clean(bench):
    lock, python = bench.lock(bench.torch(), bench.project()), bench.python()
    assert library_of(build(bench, lock, python)).answer() == 42
    assert sorted(os.listdir(bench.folder / "toy")) == sorted(TOY_EXTENSION)
    write_project(bench.folder / "toy", {"__pycache__/x.pyc": "", "build/temp.1/x.o": "", "venv/pyvenv.cfg": ""})
    assert cached_wheel(bench.session(), lock, "toy", bench.folder)
    write_project(bench.folder / "toy", {"b.c": "int answer(void) { return 43; }\n"})
    assert library_of(build(bench, lock, python)).answer() == 43


def test_a_projects_linked_build_folder_is_not_emptied(bench):
    toy = bench.project()
    write_project(bench.folder / "scratch", {"lib/mine.txt": "mine"})
    (bench.folder / "toy/build").symlink_to(bench.folder / "scratch")
    assert library_of(build(bench, bench.lock(bench.torch(), toy), bench.python())).answer() == 42
    assert (bench.folder / "scratch/lib/mine.txt").read_text() == "mine"


def test_an_editable_extension_is_never_left_with_another_torchs_binary(bench):
    script = (
        "import os, torch\nfrom setuptools import Extension, setup\n"
        "include = [os.path.join(os.path.dirname(torch.__file__), 'include')]\n"
        "setup(name='toy', version='1.0', py_modules=['toy'],"
        " ext_modules=[Extension('native', ['a.c'], include_dirs=include)])\n"
    )
    toy = bench.project({"setup.py": script, "a.c": TOY_EXTENSION["a.c"], "toy.py": ""}, editable=True)
    old, new = (bench.lock(bench.torch(version), toy) for version in ("2.5.1", "2.6.0"))
    build(bench, old, bench.python("2.5.1"))
    (bench.folder / "toy/toy.py").write_text("edited = True\n")
    assert cached_wheel(bench.session(), old, "toy", bench.folder)
    build(bench, new, bench.python("2.6.0"))
    assert ctypes.CDLL(next(bench.folder.glob("toy/native*.so"))).built_for() == 6
    assert cached_wheel(bench.session(), old, "toy", bench.folder) is None


def test_a_git_source_is_built_at_its_commit(bench):
    repository = bench.folder / "repository"
    write_project(repository / "inner", TOY_EXTENSION)
    git = ["git", "-C", repository, "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add"]):
        subprocess.run([*git, *arguments], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    (repository / "inner/b.c").write_text("broken")
    source = Artifact(Git(repository.as_uri(), commit, "inner"))
    lock = bench.lock(bench.torch(), replace(bench.sdist(), artifact=source))
    assert library_of(build(bench, lock, bench.python())).answer() == 42


def test_a_bundle_builds_with_no_network_and_a_damaged_wheel_is_not_reused(bench, server, cache_dir):
    lock, session, bundle = bench.lock(bench.torch(), bench.sdist()), bench.session(), bench.folder / "bundle"
    recipe = lock.recipes["toy"]
    bundle.mkdir()
    files = [fetch_artifact(session, each.name, each.artifact) for each in (*recipe.requires, lock.stack["toy"])]
    for file in files + fetch_conda(session, lock.toolchains[recipe.toolchain]):
        shutil.copy(file, bundle)
    shutil.rmtree(cache_dir)
    before = len(server.requests), len(bench.index.requests)
    wheel = build(bench, lock, bench.python(), local=bundle)
    assert (len(server.requests), len(bench.index.requests)) == before
    wheel.write_bytes(wheel.read_bytes()[:-1])
    assert cached_wheel(session, lock, "toy", bench.folder) is None


@pytest.mark.clears_cache
def test_the_cache_can_be_listed_and_cleared(bench, lockgen, cache_dir):
    lock = bench.lock(bench.torch(cuda="12.4"), bench.sdist())
    wheel = build(bench, lock, bench.python())
    (listed,) = lockgen("cache", "list", "--json").json["builds"]
    assert (listed["torch"], listed["gpus"], listed["path"]) == ("2.5.1", [90], str(wheel))
    assert "cuda12.4-gcc12" in lockgen("cache", "list").stdout
    assert "did you mean toy?" in lockgen("cache", "clear", "toyy", status=2).text
    (cache_dir / "notes.txt").write_text("the user's")
    lockgen("cache", "clear", "--keep-builds")
    assert sorted(os.listdir(cache_dir)) == ["builds", "notes.txt", "unfinished"]
    lockgen("cache", "clear", "Toy")
    assert not wheel.exists()
    assert lockgen("cache", "dir").stdout == f"{cache_dir}\n"


@pytest.mark.parametrize("layout", ["nvidia/curand", "nvidia/cu13"])
def test_the_runtime_toolkit_joins_nvcc_with_torchs_own_libraries(bench, layout):
    deepspeed = bench.sdist("deepspeed", "0.15.4", files={}, extension=False)
    lock = bench.lock(bench.torch(cuda="12.4"), deepspeed)
    paths = ("include/curand.h", "include/cuda_runtime.h", "lib/libcurand.so.10")
    prefix = bench.python(name="my env", files={f"{layout}/{path}": "wheel" for path in paths}).parent.parent
    install_conda(bench.session(), lock.toolchains[lock.runtime_toolchain], prefix / TOOLCHAIN, lock.target.platform)
    variables = lay_out_runtime_toolkit(lock, prefix)
    script = 'nvcc --version; cd "$CUDA_HOME"; cat include/cuda_runtime.h include/curand.h lib64/libcurand.so'
    env = variables | {"PATH": f"{variables['PATH']}:{os.defpath}"}
    assert subprocess.check_output(script, shell=True, env=env, text=True) == "release 12.4\n// 12.4\nwheelwheel"
    assert lay_out_runtime_toolkit(replace(lock, runtime_toolchain=None), prefix) == {}
    assert os.listdir(prefix / "opt") == []
