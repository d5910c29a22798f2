"""The kinds of distribution, the cache, and the questions that the solver asks."""

import hashlib
import json
import random
import sys

import pytest

from lockgen.scan.imports import workers
from lockgen.scan.imports.files import InstalledFiles, ProjectFiles, SdistFiles, UnreadableFiles
from lockgen.scan.imports.graph import entry_modules
from lockgen.scan.imports.lookup import Answer
from lockgen.scan.imports.parse import summarise
from lockgen.scan.imports.release import Reader
from lockgen.scan.imports.walk import build_needs, provides, still_needs, walk
from lockgen.scan.imports.wheel import WheelFiles
from tests.support.wheels import make_sdist, make_wheel

PYTHON = sys.version_info[:2]
APP = {"app/__init__.py": "from lib import gone"}


class Store(dict):
    def get(self, key):
        return json.loads(self[key]) if key in self else None

    def put(self, key, value):
        self[key] = json.dumps(value)


class Remote:
    def __init__(self, name, files):
        self.name, self.content = name, make_wheel(name, "1.0", files=files)[1]
        self.fetched, self.budget = 0, float("inf")

    def fetch(self, first, last):
        if self.fetched >= self.budget:
            raise UnreadableFiles("the connection was lost")
        self.fetched += last - first + 1
        return self.content[first : last + 1]

    def release(self, reader):
        files = WheelFiles(self.fetch, len(self.content), hashlib.sha256(self.content).hexdigest())
        return reader.release(self.name, files, ["lib"] if self.name == "app" else [])


def run(store, *remotes, **options):
    with Reader(store) as reader:
        return walk([remote.release(reader) for remote in remotes], ["app"], PYTHON, **options)


def unmet(report):
    return [need.dotted for need in report.unmet]


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return root


def heavy_lib():
    return Remote("lib", {"lib/weights.bin": random.Random(0).randbytes(2**21)})


def test_only_the_source_of_a_wheel_is_fetched():
    lib = heavy_lib()
    assert unmet(run(None, Remote("app", APP), lib)) == ["lib.gone"]
    assert lib.fetched < len(lib.content) / 4


def test_a_server_that_ignores_ranges(reader):
    content = heavy_lib().content
    lib = reader.release("lib", WheelFiles(lambda first, last: content, len(content)))
    assert provides(lib, "lib", "__version__") is Answer.YES


def test_the_cache_gives_the_same_report_without_a_request():
    store, app, lib = Store(), Remote("app", APP | {"app/__init__.py": "import six\nfrom lib import a"}), heavy_lib()
    first = run(store, app, lib)
    assert unmet(first) == ["six", "lib.a"]
    app.budget = lib.budget = 0
    assert run(store, app, lib) == first


def test_only_suspect_edges_are_checked():
    store, stack = Store(), (Remote("app", APP), Remote("lib", {}))
    assert unmet(run(store, *stack, suspect=lambda importer, provider: False)) == []
    assert unmet(run(store, *stack)) == ["lib.gone"]


@pytest.mark.parametrize("budget", [0, 1])
def test_a_lost_connection_is_no_fault_and_is_not_remembered(budget):
    store, app, lib = Store(), Remote("app", APP), heavy_lib()
    lib.budget = budget
    report = run(store, app, lib)
    assert (unmet(report), report.unread) == ([], ("lib",))
    lib.budget = float("inf")
    assert unmet(run(store, app, lib)) == ["lib.gone"]


@pytest.mark.parametrize("content", [b"", b"<html>sign in</html>"])
def test_what_is_no_archive_is_unknown(reader, content):
    for files in WheelFiles(lambda first, last: content, len(content)), SdistFiles(lambda: content):
        assert provides(reader.release("lib", files), "lib") is Answer.UNKNOWN


def test_an_sdist_without_code_is_downloaded_once():
    store, downloads = Store(), [make_sdist("lib", "1.0", files={"lib/__init__.py": None})[1]]
    for _ in range(2):
        with Reader(store) as reader:
            assert provides(reader.release("lib", SdistFiles(downloads.pop, "hash")), "lib") is Answer.UNKNOWN


def test_a_dependency_off_the_suspect_edges_is_not_followed(release):
    app = release("app", {"app/__init__.py": "import lib"}, ["lib"])
    stack = [app, release("lib", {"lib/__init__.py": "from base import gone"}, ["base"]), release("base", {})]
    assert unmet(walk(stack, ["app"], PYTHON, lambda importer, provider: importer == "app")) == []
    assert unmet(walk(stack, ["app"], PYTHON, lambda importer, provider: provider == "base")) == ["base.gone"]


def test_a_provider_is_read_before_it_is_blamed(release, interpreter):
    lib = {"lib/__init__.py": "from . import late", "lib/late.py": "import lib\nlib.gone = 1"}
    assert interpreter("import app", APP | lib) is None
    stack = [release("app", APP, ["lib"]), release("lib", lib)]
    assert unmet(walk(stack, ["app"], PYTHON, lambda importer, provider: importer == "app")) == []


@pytest.mark.parametrize("root", ["", "src/"])
def test_an_sdist_is_read_as_its_wheel_would_be(reader, release, root):
    files = {"app/__init__.py": None, "tests/__init__.py": "import pytest"} | {
        f"{root}app/__init__.py": "from . import _built\nfrom .version import v\nfrom lib import gone"
    }
    app = reader.release("app", SdistFiles(lambda: make_sdist("app", "1.0", files=files)[1]))
    assert unmet(walk([app, release("lib", {})], ["app"], PYTHON)) == ["lib.gone"]
    assert provides(app, "app.version") is Answer.UNKNOWN


def test_an_installed_distribution(reader, release, tmp_path):
    app = reader.release("app", InstalledFiles(write(tmp_path, APP), [*APP, "app/deleted.py", "../../bin/app"]))
    assert unmet(walk([app, release("lib", {})], ["app"], PYTHON)) == ["lib.gone"]


def test_an_editable_install_is_unknown(reader, release, tmp_path):
    files = {"__editable__.lib-1.0.pth": "/home/me/lib"}
    lib = reader.release("lib", InstalledFiles(write(tmp_path, files), files))
    report = walk([release("app", APP), lib], ["app"], PYTHON)
    assert (unmet(report), report.unread) == ([], ("lib",))


def test_the_users_own_code(reader, release, tmp_path):
    files = {
        "scripts/train.py": "import helpers\nfrom lib import AdamW",
        "scripts/helpers.py": "",
        "tests/test_train.py": "import pytest",
        "env/pyvenv.cfg": "",
        "env/site.py": "import six",
    }
    mine = reader.release("mine", ProjectFiles(write(tmp_path / "mine", files)))
    [need] = walk([mine, release("lib", {})], ["mine"], PYTHON).unmet
    assert (need.file, need.line, need.dotted) == ("scripts/train.py", 2, "lib.AdamW")


def test_what_setup_py_needs(reader, release):
    files = {"setup.py": "import setuptools, helper\nimport tool.extension", "helper.py": "import pkg_resources"}
    source = reader.release("app", SdistFiles(lambda: make_sdist("app", "1.0", files=files)[1], as_source=True))
    tool = release("tool", {"tool/extension.py": "from pkg_resources import packaging"})

    def missing(setuptools):
        return {
            (n.importer, n.dotted) for n in build_needs(source, [release("setuptools", setuptools), tool], PYTHON).unmet
        }

    assert missing({}) == {("app", "pkg_resources"), ("tool", "pkg_resources")}
    assert missing({"pkg_resources/__init__.py": ""}) == {("tool", "pkg_resources.packaging")}
    assert missing({"pkg_resources/__init__.py": "packaging = 1"}) == set()


def test_whether_another_release_of_the_importer_still_needs_it(reader, release):
    [need] = walk([release("app", APP), release("lib", {})], ["app"], PYTHON).unmet
    moved = release("app", {"app/__init__.py": "from . import core", "app/core.py": "import lib\nx = lib.gone"})
    guarded = release("app", {"app/__init__.py": "try:\n    from lib import gone\nexcept ImportError:\n    pass"})
    answers = [still_needs(other, need) for other in (moved, guarded, reader.release("app", None))]
    assert answers == [Answer.YES, Answer.NO, Answer.UNKNOWN]


def test_a_command_and_an_optional_feature_are_preferences(release):
    app = {
        "app/__init__.py": "from .utils import *\nif is_lib_available():\n    from .feature import x",
        "app/utils.py": "def is_lib_available(): return True",
        "app/feature.py": "from lib import gone",
        "app/main.py": "import pkg_resources",
        "app-1.0.dist-info/entry_points.txt": "[console_scripts]\napp = app.main:run\n",
    }
    stack = [release("app", app), release("lib", {})]
    found = walk(stack, ["app"], PYTHON).unmet
    assert [(need.dotted, need.required) for need in found] == [("lib.gone", False), ("pkg_resources", False)]
    assert [still_needs(stack[0], need) for need in found] == [Answer.YES, Answer.YES]
    assert unmet(walk(stack, ["app"], PYTHON, preferences=False)) == []


@pytest.mark.parametrize(
    ("name", "paths", "expected"),
    [
        ("pillow", ["PIL/__init__.py", "tests/__init__.py", "_private.py"], ["PIL"]),
        ("torch", ["torch/__init__.py", "torchgen/__init__.py"], ["torch"]),
        ("protobuf", ["google/protobuf/__init__.py"], ["google.protobuf"]),
    ],
)
def test_what_importing_a_distribution_means(reader, tmp_path, name, paths, expected):
    found = entry_modules(reader.release(name, InstalledFiles(tmp_path, paths)))
    assert [module.name for module in found] == expected


def test_workers_give_what_one_process_gives(monkeypatch):
    monkeypatch.setattr(workers, "_BYTES_PER_BATCH", 1)
    monkeypatch.setattr(workers, "_BYTES_BEFORE_WORKERS", 0)
    jobs = [(f"import a{'b' * size}".encode(), "m", "m.py") for size in (3, 0, 2, 1)]
    expected = [summarise(*job) for job in jobs]
    pool = workers.Workers()
    pool._count = 2
    monkeypatch.setattr(workers, "summarise", None)
    try:
        assert pool.summarise(jobs) == expected
    finally:
        pool.close()
