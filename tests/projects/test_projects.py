import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from lockgen.model.errors import BadInput, Undecided
from lockgen.model.target import Target
from lockgen.projects.project import UNKNOWN_VERSION, read_project
from lockgen.projects.setup_script import values
from tests.support.repositories import write_files

IMPORTS = "import ast, itertools, os, platform, re, sys\nfrom pathlib import Path\nfrom setuptools import setup\n"
SETUP = "\nsetup(name='p', version='1', install_requires=deps)\n"
FILES = {
    "requirements.txt": "a>=1  # why\n\n# note\nb\n",
    "p/__init__.py": "from .v import *",
    "p/v.py": "X = ['a>=1']",
}


@pytest.fixture
def read(tmp_path):
    return lambda files, target=None: read_project(write_files(tmp_path / "project", files), target)


@pytest.mark.parametrize(
    "code",
    [
        "deps = ['a>=1'] + ['b']",
        "deps = open('requirements.txt').read().splitlines()",
        "deps = (Path(__file__).parent / 'requirements.txt').read_text()",
        "with open(os.path.join(os.path.dirname(__file__), 'requirements.txt')) as f:\n deps = list(map(str.strip, f))",
        "T = ['b', 'unused==3', 'a>=1']\n"
        "d = {k: v for v, k in (re.findall(r'^(([^!=<>~ ]+)(?:[!=<>~ ].*)?$)', x)[0] for x in T)}\n"
        "def pick(*names): return [d[n] for n in names]\ndeps = [d['a'], *pick('b')]",
        "def lines(name='requirements.txt'):\n for line in open(name):\n  if line.startswith('#'): continue\n"
        "  yield line\ndeps = list(lines())",
        "deps = ['a>=1']\nif platform.system() == 'Darwin': deps.append('mac')\nelse: deps += ['b']",
        "deps = ['a>=1', 'c']\ndeps.pop(deps.index('c'))\ndeps.extend({'b'})",
        "try:\n deps = open('absent.txt').readlines()\nexcept OSError:\n deps = ['a>=%d' % 1, '{}'.format('b')]",
        "from p import X\ndeps = X + ['b']",
        "scope = {}\nexec(open('p/v.py').read(), scope)\ndeps = [*scope['X'], 'b']",
        "low, *rest = '1 b'.split()\ndeps = sum([[f'a>={low}'], rest], [])",
        "import torch\nflags = []\nif torch.cuda.is_available(): flags.append('-O3')\ndeps = ['a>=1', 'b']",
    ],
)
def test_requirements_are_worked_out(read, code):
    project = read({**FILES, "setup.py": IMPORTS + code + SETUP})
    assert project.metadata.requires == ("a>=1", "b")
    assert project.assumptions == ()


@pytest.mark.parametrize(
    "code",
    [
        "import subprocess\ndeps = subprocess.check_output('x').split()",
        "from elsewhere import deps",
        "import torch\ndeps = ['a'] if torch.cuda.is_available() else ['b']",
        "import torch\ndeps = [f'vision=={torch.__version__}']",
        "import gpu\ndeps = []\nif gpu.there(): deps.append('torch==2.1')",
        "import gpu\ndeps = ['a']\nif gpu.there(): deps.remove('a')",
        "import gpu\ndef f():\n if gpu.there(): return ['a']\n return ['b']\ndeps = f()",
        "import gpu\ndeps = ['a']\nwhile gpu.there(): deps = ['b']",
        "deps = open('../secret.txt').readlines()",
        "deps = ['-r other.txt']",
    ],
)
def test_what_only_running_would_tell_is_not_guessed(read, code):
    with pytest.raises(Undecided, match="without running it") as caught:
        read({"setup.py": IMPORTS + code + SETUP, "../secret.txt": "hunter 2"})
    assert "hunter" not in str(caught.value)


def test_what_is_presumed_is_said(read):
    code = (
        "from importlib.metadata import version, PackageNotFoundError\n"
        "try: have = version('torch')\nexcept PackageNotFoundError: have = '2.5.1'\n"
        "deps = [f'torch=={have}']\nif os.getenv('EXTRA'): deps.append('extra')\n"
        "try: import cv2\nexcept ImportError: deps.append('opencv-python')"
    )
    project = read({"setup.py": IMPORTS + code + SETUP})
    assert project.metadata.requires == ("torch==2.5.1",)
    assert "nothing installed" in project.assumptions[0]
    assert "opencv-python depends on a condition (setup.py:10)" in project.assumptions[1]


def test_the_targets_python_decides(read):
    files = {"setup.py": IMPORTS + "deps = ['old'] if sys.version_info < (3, 9) else ['new']" + SETUP}
    assert read(files, Target(Version("3.8"))).metadata.requires == ("old",)
    assert read(files, Target(Version("3.12"))).metadata.requires == ("new",)


def test_a_hostile_script_leaves_no_trace(read, tmp_path):
    trace = tmp_path / "trace"
    code = (
        f"T = {str(trace)!r}\nopen(T, 'w').write('x')\nPath(T).touch()\nos.system('touch ' + T)\nos.mkdir(T)\n"
        "exec('open(T, \"a\")')\neval('open(T, \"a\")')\n__import__('os').mkdir(T)\nimport helper\n"
        "''.__class__.__base__.__subclasses__()\nsorted([T], key=os.mkdir)\nlist(map(os.mkdir, [T]))\n"
        "os.environ['TRACE'] = '1'\nsys.exit(1)\ndeps = ['a']"
    )
    project = read({"setup.py": IMPORTS + code + SETUP, "helper.py": f"open({str(trace)!r}, 'w')"})
    assert project.metadata.requires == ("a",)
    assert not trace.exists()


@pytest.mark.parametrize(
    "code",
    [
        "def f(): return f()\ndeps = f()",
        "deps = 'a'\nfor i in range(99): deps += deps",
        "deps = ['a']\nfor i in range(99): deps = [deps, deps]",
        "deps = ['a']\ndeps.append(deps)",
        "deps = [1 for a in range(999) for b in range(999) for c in range(999)]",
        "deps = list(range(10000000000))",
        "deps = 'a' * 10**12",
        "deps = '%999999999999s' % 'a' + '{:999999999999}'.format('a')",
        "deps = 'aaaa'\nfor i in range(99): deps = deps.replace('a', deps)",
        "deps = 2\nfor i in range(99): deps = deps ** deps",
        "deps = " + "[" * 500 + "]" * 500,
    ],
)
def test_a_script_that_would_never_end_is_given_up(read, monkeypatch, code):
    monkeypatch.setattr(values, "MAX_STEPS", 20_000)
    monkeypatch.setattr(values, "MAX_CHARACTERS", 2_000_000)
    with pytest.raises(Undecided):
        read({"setup.py": IMPORTS + code + SETUP})


@pytest.mark.parametrize(
    ("code", "imports", "compiles"),
    [
        ("from torch.utils.cpp_extension import CUDAExtension\nE = [CUDAExtension('x', [])]", True, True),
        ("try:\n import torch\nexcept ImportError:\n pass", False, False),
        ("import os\nif os.getenv('GPU') == '1':\n import torch\n E = torch.CUDAExtension('x', [])", False, False),
        ("def never():\n import torch", False, False),
    ],
)
def test_use_of_torch_at_build_time(read, code, imports, compiles):
    project = read({"setup.py": IMPORTS + code + "\nsetup(name='p', setup_requires=['ninja'])"})
    assert (project.imports_torch, project.compiles_extension, project.has_pyproject) == (imports, compiles, False)
    assert project.build_requires == ("setuptools>=40.8.0", "ninja")
    assert project.metadata.version == UNKNOWN_VERSION


@pytest.mark.parametrize(
    "files",
    [
        {
            "pyproject.toml": '[project]\nname="My_P"\nversion="1.2"\ndependencies=["a>=1,<2"]\n'
            'optional-dependencies.dev=["b"]'
        },
        {
            "pyproject.toml": '[project]\nname="my-p"\ndynamic=["version", "dependencies", "optional-dependencies"]\n'
            '[tool.setuptools.dynamic]\nversion.attr="my_p.__version__"\ndependencies.file=["r.txt"]\n'
            'optional-dependencies.dev.file="d.txt"',
            "src/my_p/__init__.py": "import torch\n__version__ = '1.2'",
            "r.txt": "\ufeffa>=1,<2 # why\r\n",
            "d.txt": "b",
        },
        {
            "pyproject.toml": '[build-system]\nrequires=["poetry-core"]\nbuild-backend="poetry.core.masonry.api"\n'
            '[tool.poetry]\nname="my-p"\nversion="1.2"\nextras.dev=["b"]\n'
            '[tool.poetry.dependencies]\npython="^3.9"\na="^1"\nb={version="*", optional=true}'
        },
        {
            "setup.cfg": "[metadata]\nname = my-p\nversion = file: V\n[options]\ninstall_requires =\n  a>=1,<2\n"
            "[options.extras_require]\ndev = b",
            "V": "1.2\n",
            "setup.py": "import setuptools\nsetuptools.setup()",
        },
        {
            "setup.py": IMPORTS
            + "K = dict(name='my-p', version='1.2', extras_require={'Dev': 'b', '': ['a>=1,<2']})\nsetup(**K)"
        },
        {
            "PKG-INFO": "Metadata-Version: 1.1\nName: my-p\nVersion: 1.2\n",
            "my_p.egg-info/requires.txt": "a>=1,<2\n\n[dev]\nb\n",
            "setup.py": "print 'Python 2'",
        },
    ],
    ids=["pep-621", "dynamic", "poetry", "setup-cfg", "keywords", "sdist"],
)
def test_every_way_of_declaring_gives_the_same(read, files):
    metadata = read(files).metadata
    assert (metadata.name, metadata.version, metadata.extras) == ("my-p", Version("1.2"), ("dev",))
    assert sorted(metadata.requires) == ["a<2,>=1", 'b; extra == "dev"']


def test_a_backends_own_hook_is_undecided(read):
    with pytest.raises(Undecided, match="build backend"):
        read({"pyproject.toml": '[project]\nname = "p"\nversion = "1"\ndynamic = ["dependencies"]'})


@pytest.mark.parametrize("files", [{"README": ""}, {"pyproject.toml": "[project"}, {"pyproject.toml": "project = 1"}])
def test_malformed_projects(read, files):
    with pytest.raises(BadInput):
        read(files)


ATOMS = st.sampled_from(
    ["deps", "'a'", "1", "None", "[]", "{}", "gpu", "f", "os.environ", "Path('.')", "open('setup.py')"]
)
FORMS = (
    "({} + {})|{}[{}]|[{}, *{}]|{{{}: {}}}|({} in {})|({} or {})|({}).append({})|({}).update({})|({}).pop({})|{}({})"
)
FORMS += "|[x for x in {} if {}]|re.split({}, {})|dict({}, **{})|({}).join({})|({} is {})|{{{}, {}}}|map({}, {})"
EXPRESSIONS = st.recursive(ATOMS, lambda inner: st.builds(str.format, st.sampled_from(FORMS.split("|")), inner, inner))
STATEMENTS = ["deps = {}; {}", "if {}: deps += {}", "for x, y in {}: {}", "deps[{}] = {}", "def f(a={}): return {}"]


@settings(max_examples=100)
@given(st.lists(st.builds(str.format, st.sampled_from(STATEMENTS), EXPRESSIONS, EXPRESSIONS), max_size=4))
def test_any_script_is_read_or_undecided(tmp_path_factory, lines):
    folder = write_files(
        tmp_path_factory.getbasetemp() / "fuzzed", {"setup.py": IMPORTS + "deps = []\n" + "\n".join(lines) + SETUP}
    )
    try:
        assert read_project(folder).metadata.name == "p"
    except Undecided as error:
        assert error.problems[0].code == "unreadable"


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ('"^0.2.3"', "a<0.3.0,>=0.2.3"),
        ('"~1.2"', "a<1.3,>=1.2"),
        ('">=1, !=1.5"', "a!=1.5,>=1"),
        ('"^1 || ^3"', "a<4,>=3"),
        ('"2.1.0+cu118"', "a==2.1.0+cu118"),
        ('{version="*", extras=["x"], platform="linux"}', 'a[x]; sys_platform == "linux"'),
        ('{version="1", python="<3.8 || >=3.11"}', 'a==1; python_version < "3.8" or python_version >= "3.11"'),
        ('{git="file:///a.git", tag="v1", subdirectory="s"}', "a @ git+file:///a.git@v1#subdirectory=s"),
        ('{path="../a", develop=true}', "a @ ../a"),
    ],
)
def test_poetrys_constraints(read, declared, expected):
    head = '[build-system]\nbuild-backend="poetry.core.masonry.api"\n[tool.poetry.dependencies]\npython="^3.9"\n'
    metadata = read({"pyproject.toml": f"{head}a={declared}"}).metadata
    assert (metadata.requires, metadata.requires_python) == ((expected,), "<4.0,>=3.9")
    with pytest.raises(BadInput):
        read({"pyproject.toml": f'{head}a="newest"'})
