"""Each construct, judged by the check and by the real interpreter."""

import sys

import pytest

from lockgen.scan.imports.lookup import Answer
from lockgen.scan.imports.walk import provides, walk

PYTHON = sys.version_info[:2]
LIB = {"lib/__init__.py": "here = 1\nclass Base: ...\n", "lib/sub.py": "here = 1\n"}

BROKEN = {
    "name": ("from lib import here, gone", "lib.gone"),
    "module": ("import lib.gone", "lib.gone"),
    "name of a module that is gone": ("from lib.gone import here", "lib.gone"),
    "star of a module that is gone": ("from lib.gone import *", "lib.gone"),
    "name of a submodule": ("from lib.sub import gone as g", "lib.sub.gone"),
    "undeclared": ("import pkg_resources", "pkg_resources"),
    "undeclared, with a submodule": ("from six.moves import range", "six"),
    "__import__": ("__import__('pkg_resources').declare_namespace(__name__)", "pkg_resources"),
    "import_module": ("import importlib\nm = importlib.import_module('lib.gone')", "lib.gone"),
    "attribute": ("import lib as np\nTYPES = {'f': np.float}", "lib.float"),
    "attribute of a submodule": ("import lib.sub\nx = lib.sub.gone.more", "lib.sub.gone"),
    "attribute of an imported submodule": ("from lib import sub\nsub.gone()", "lib.sub.gone"),
    "base class": ("import lib\nclass A(lib.Gone): ...", "lib.Gone"),
    "metaclass": ("import lib\nclass A(metaclass=lib.Gone): ...", "lib.Gone"),
    "class body": ("import lib\nclass A:\n    x = lib.gone", "lib.gone"),
    "decorator": ("import lib\n@lib.gone(1)\ndef f():\n    pass", "lib.gone"),
    "default": ("import lib\nclass A:\n    def f(\n        self, x=lib.gone\n    ):\n        pass", "lib.gone"),
    "reraised": ("try:\n    import six\nexcept ImportError as e:\n    raise ImportError('six') from e", "six"),
    "finally": ("try:\n    pass\nfinally:\n    import six", "six"),
    "not type checking": ("import typing\nif typing.TYPE_CHECKING:\n    pass\nelse:\n    import six", "six"),
    "after a function": ('def f():\n    """\nx\n"""\n    return "#"\nfrom lib import gone', "lib.gone"),
    "saved with a BOM and CRLF": (b"\xef\xbb\xbfdef f():\r\n    pass\r\nimport six\r\n", "six"),
    "saved as Latin-1": (b"# coding: latin-1\nx = '\xe9'\nimport six\n", "six"),
}

SOUND = {
    "all there": "import lib.sub\nfrom lib import here, sub\nclass A(lib.Base):\n    x = lib.sub.here.real",
    "try": "try:\n    from lib import gone\nexcept ImportError:\n    gone = None",
    "bare except": "try:\n    import six\nexcept:\n    pass",
    "caught among others": "try:\n    import six\nexcept (KeyError, Exception):\n    pass",
    "fallback": "try:\n    from lib import here\nexcept ImportError:\n    from lib import gone",
    "else of a try": "try:\n    import six\nexcept ImportError:\n    pass\nelse:\n    import six.moves",
    "suppress": "import contextlib\nwith contextlib.suppress(ImportError):\n    import six",
    "version test": "import sys\nif sys.version_info < (3,):\n    import urllib2",
    "type checking": "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from lib import gone",
    "function": "def f():\n    import six",
    "method on one line": "import lib\nclass A:\n    def f(self): return lib.gone",
    "lambda": "import lib\nf = lambda: lib.gone",
    "main": "import __main__\nif __name__ == '__main__':\n    import six",
    "hasattr": "import lib\nx = lib.gone if hasattr(lib, 'gone') else 0\ny = hasattr(lib, 'gone') and lib.gone",
    "postponed annotation": "from __future__ import annotations\nimport lib\ndef f(x: lib.Gone) -> lib.Gone: ...",
    "docstring": '"""\nimport six\n"""',
    "rebound": "import lib\nlib = 'text'\nlib.upper()",
    "shadowed in a class": "import lib\nclass A:\n    lib = 'text'\n    x = lib.upper()",
    "patched": "import lib\nlib.float = float\nx = lib.float",
    "patched by setattr": "import lib\nsetattr(lib, 'float', float)\nfrom lib import float",
    "patched in a function": "import lib\ndef patch():\n    lib.float = float\npatch()\nx = lib.float",
    "patched in a function that imports": "def f():\n    import lib as m\n    m.x = 1\nf()\nfrom lib import x",
    "module registered": "import sys, lib\nsys.modules['lib.old'] = lib\nfrom lib.old import here",
    "dunder": "import lib\nx = lib.__file__, lib.__path__, lib.__dict__",
}


def check(release, app, lib=LIB, python=PYTHON):
    return walk([release("app", app, ["lib"]), release("lib", lib)], ["app"], python)


def unmet(report):
    return [need.dotted for need in report.unmet]


@pytest.mark.parametrize(("source", "missing"), BROKEN.values(), ids=BROKEN)
def test_a_need_is_found(release, interpreter, source, missing):
    app = {"app/__init__.py": "from . import core", "app/core.py": source}
    [need] = check(release, app).unmet
    assert (need.importer, need.file, need.dotted, need.required) == ("app", "app/core.py", missing, True)
    assert need.provider == ("lib" if missing.startswith("lib") else None)
    assert missing.rpartition(".")[2] in interpreter("import app", app | LIB)


@pytest.mark.parametrize("source", SOUND.values(), ids=SOUND)
def test_what_imports_is_no_fault(release, interpreter, source):
    app = {"app/__init__.py": source}
    assert interpreter("import app", app | LIB) is None
    assert unmet(check(release, app)) == []


def test_the_line_is_that_of_the_source(release):
    source = '"""a\nb"""\ndef f(\n    x,\n):\n    """c\n\n    d"""\n    # e\n    return x\n\n\nimport six\n'
    assert [need.line for need in check(release, {"app/__init__.py": source}).unmet] == [13]


LAZY_MODULE = """
    import importlib, types
    class _LazyModule(types.ModuleType):
        def __init__(self, name, file, structure, module_spec=None):
            super().__init__(name)
            self.__path__, self.__spec__ = module_spec.submodule_search_locations, module_spec
            self._home = {name: module for module, names in structure.items() for name in names}
        def __getattr__(self, name):
            if name not in self._home:
                raise AttributeError(name)
            return getattr(importlib.import_module("." + self._home[name], self.__name__), name)
"""
LAZY_INIT = """
    from typing import TYPE_CHECKING
    from .utils import _LazyModule
    _import_structure = {"core": []}
    _import_structure["core"].extend(["wanted"])
    if TYPE_CHECKING:
        from .core import wanted
        from .misspelt import *
    else:
        import sys
        sys.modules[__name__] = _LazyModule(__name__, globals()["__file__"], _import_structure, module_spec=__spec__)
"""
LAZY_LOADER = """
    import ast, importlib
    def attach(package, submodules=(), submod_attrs={}):
        home = {name: module for module, names in submod_attrs.items() for name in names}
        def find(name):
            if name not in home:
                raise AttributeError(name)
            return getattr(importlib.import_module(f"{package}.{home[name]}"), name)
        return find, lambda: list(home), list(home)
    def attach_stub(package, file):
        lines = ast.parse(open(file + "i").read()).body
        return attach(package, submod_attrs={line.module: [a.name for a in line.names] for line in lines})
"""
ATTACH = "from . import loader\n__getattr__, __dir__, __all__ = loader."
LAZY = {
    "_LazyModule": {"__init__.py": LAZY_INIT, "utils.py": LAZY_MODULE},
    "lazy_loader": {"__init__.py": ATTACH + "attach(__name__, [], {'core': ['wanted']})", "loader.py": LAZY_LOADER},
    "lazy_loader with a stub": {
        "__init__.py": ATTACH + "attach_stub(__name__, __file__)",
        "__init__.pyi": "from .core import wanted",
        "loader.py": LAZY_LOADER,
    },
}
EXPORTS = LAZY | {
    "re-export": {"__init__.py": "from .core import wanted"},
    "submodule": {"wanted.py": ""},
    "star": {"__init__.py": "from .mid import *", "mid.py": "from lib.core import *"},
    "star with __all__": {"__init__.py": "from .core import *", "core.py": "__all__ = ['wanted']\nwanted = gone = 1"},
    "__all__ that a function extends": {
        "__init__.py": "from .core import *",
        "core.py": "__all__ = []\nwanted = 1\ndef export(name):\n    __all__.append(name)\nexport('wanted')",
    },
    "stars in a circle": {"__init__.py": "from .core import *", "core.py": "from lib import *\nwanted = 1"},
    "under try": {"__init__.py": "try:\n    from six import wanted\nexcept ImportError:\n    wanted = None"},
    "unpacked": {"__init__.py": "for (wanted, _) in [(1, 2)]: pass"},
    "deleted": {"__init__.py": "wanted = gone = 1\ndel gone"},
}
RUN_TIME = {
    "__getattr__ with a table": """
        _OLD = {"wanted": 1}
        def __getattr__(name):
            if name in _OLD:
                return _OLD[name]
            if name == "gone":
                raise AttributeError("it was removed")
            raise AttributeError(name)
        """,
    "__getattr__ in a block": """
        if __name__:
            def __getattr__(name):
                if name == "wanted":
                    return 1
                raise AttributeError(name)
        """,
    "global": "def make():\n    global wanted\n    wanted = 1\nmake()",
    "globals() with a table": "for name in ['wanted']:\n    globals()[name] = 1",
}
UNKNOWABLE = {
    "__getattr__": "def __getattr__(name):\n    if name[0] == 'w':\n        return 1\n    raise AttributeError",
    "globals()": "globals().update({'detnaw'[::-1]: 1})",
    "exec": "exec('want' + 'ed = 1')",
    "setattr": "import sys\nsetattr(sys.modules[__name__], 'detnaw'[::-1], 1)",
    "own name": "import lib\nsetattr(lib, 'detnaw'[::-1], 1)",
    "replaced": "import sys, types\nsys.modules[__name__] = types.SimpleNamespace(**{'detnaw'[::-1]: 1})",
    "star of another's": "import sys, types\nsys.modules['m'] = types.SimpleNamespace(wanted=1)\nfrom m import *",
}


def package(name, files):
    return {f"{name}/{path}": text for path, text in ({"__init__.py": "", "core.py": "wanted = 1"} | files).items()}


@pytest.mark.parametrize("files", EXPORTS.values(), ids=EXPORTS)
def test_a_provider_has_one_name_and_lacks_another(release, interpreter, files):
    lib = package("lib", files)
    assert interpreter("from lib import wanted", lib) is None
    assert "gone" in interpreter("from lib import gone", lib)
    code = release("lib", lib)
    assert (provides(code, "lib", "wanted"), provides(code, "lib", "gone")) == (Answer.YES, Answer.NO)


@pytest.mark.parametrize(
    ("source", "other"),
    [(source, Answer.NO) for source in RUN_TIME.values()] + [(text, Answer.UNKNOWN) for text in UNKNOWABLE.values()],
    ids=[*RUN_TIME, *UNKNOWABLE],
)
def test_a_name_made_at_run_time_is_never_denied(release, interpreter, source, other):
    lib = {"lib/__init__.py": source}
    assert interpreter("from lib import wanted", lib) is None
    code = release("lib", lib)
    assert provides(code, "lib", "wanted") is not Answer.NO
    assert provides(code, "lib", "gone") is other


@pytest.mark.parametrize("files", LAZY.values(), ids=LAZY)
def test_a_lazy_export_is_a_preference(release, interpreter, files):
    app = package("app", files | {"core.py": "from lib import gone\nwanted = 1"})
    assert interpreter("import app", app | LIB) is None
    assert "gone" in interpreter("from app import wanted", app | LIB)
    assert [(need.dotted, need.required) for need in check(release, app).unmet] == [("lib.gone", False)]


@pytest.mark.parametrize("files", LAZY.values(), ids=LAZY)
def test_a_lazy_name_that_is_used_is_followed(release, files):
    lib = package("lib", files | {"core.py": "from base import gone\nwanted = 1"})
    stack = [release("app", {"app/__init__.py": "from lib import wanted"}), release("lib", lib), release("base", {})]
    [need] = walk(stack, ["app"], PYTHON).unmet
    assert (need.importer, need.dotted, need.required) == ("lib", "base.gone", True)


def test_an_import_hook_beside_lazy_names_serves_only_what_it_spells(release):
    hook = "    sys.meta_path.append(Aliases({'old': 'core'}, r'lib\\.(\\w+)_fast'))"
    code = release("lib", package("lib", LAZY["_LazyModule"] | {"__init__.py": f"{LAZY_INIT}    {hook}"}))
    answers = [provides(code, module) for module in ("lib.old", "lib.core_fast", "lib.gone")]
    assert answers == [Answer.UNKNOWN, Answer.UNKNOWN, Answer.NO]
    assert provides(code, "lib", "gone") is provides(code, "lib.core", "gone") is Answer.NO


def test_a_lazy_export_for_an_absent_optional_dependency_is_no_fault(release):
    app = package("app", LAZY["_LazyModule"] | {"core.py": "import jax\nwanted = 1"})
    assert unmet(check(release, app)) == []


@pytest.mark.parametrize(
    "source",
    [
        "names = [f[:-3] for f in os.listdir(__path__[0]) if f.endswith('_arch.py')]\n"
        "modules = [importlib.import_module(f'app.{name}') for name in names]",
        "for found in pkgutil.iter_modules(__path__):\n    importlib.import_module('.' + found.name, __name__)",
    ],
)
def test_a_package_that_imports_its_own_folder(release, interpreter, source):
    app = {"app/__init__.py": f"import importlib, os, pkgutil\n{source}", "app/a_arch.py": "import lib.gone"}
    assert "lib.gone" in interpreter("import app", app | LIB)
    assert unmet(check(release, app)) == ["lib.gone"]


def test_a_module_that_nothing_imports_is_not_read(release):
    assert unmet(check(release, {"app/extra.py": "import six", "tests/__init__.py": "import pytest"})) == []


def test_a_vendored_folder_on_the_path(release, interpreter):
    source = "import sys\nsys.path.append(__path__[0] + '/vendor')\nimport inner"
    app = {"app/__init__.py": source, "app/vendor/inner.py": ""}
    assert interpreter("import app", app) is None
    assert unmet(check(release, app)) == []


@pytest.mark.parametrize(
    ("source", "missing", "has", "lacks"),
    [
        ("import imp", "imp", 11, 12),
        ("from distutils.version import LooseVersion", "distutils", 11, 12),
        ("import cgi", "cgi", 12, 13),
        ("import tomllib", "tomllib", 11, 10),
        ("from collections import OrderedDict, Mapping", "collections.Mapping", 9, 10),
        ("import collections\nclass A(collections.Mapping): ...", "collections.Mapping", 9, 10),
        ("from typing import Self", "typing.Self", 11, 10),
    ],
)
def test_the_standard_library_changes(release, source, missing, has, lacks):
    app = {"app/__init__.py": source}
    assert unmet(check(release, app, python=(3, has))) == []
    assert [(n.dotted, n.provider) for n in check(release, app, python=(3, lacks)).unmet] == [(missing, "python")]


@pytest.mark.parametrize(
    ("module", "lib"),
    [
        ("cgi", {"cgi.py": ""}),
        ("distutils", {"distutils-precedence.pth": "import os", "lib/_distutils/__init__.py": ""}),
    ],
)
def test_a_distribution_may_stand_in_for_the_standard_library(release, module, lib):
    assert unmet(check(release, {"app/__init__.py": f"import {module}"}, lib, (3, 13))) == []


@pytest.mark.parametrize(("folder", "missing"), [("compat", ["numpy"]), ("_vendor", [])])
def test_a_hook_excuses_a_vendored_module_but_not_a_namesake(release, folder, missing):
    lib = {"hook.pth": "import os"} | dict.fromkeys((f"lib/{folder}/__init__.py", f"lib/{folder}/numpy.py"), "")
    assert unmet(check(release, {"app/__init__.py": "import numpy"}, lib)) == missing


def test_annotations_run_only_before_python_3_14(release):
    app = {"app/__init__.py": "import lib\ndef f(x: lib.Gone): ...\ny: lib.Lost = 1"}
    assert unmet(check(release, app, python=(3, 13))) == ["lib.Gone", "lib.Lost"]
    assert unmet(check(release, app, python=(3, 14))) == []


def test_a_placeholder(release, interpreter):
    app = {"app/__init__.py": "text = 'use the other index'\nraise ImportError(text)"}
    assert interpreter("import app", app) == "ImportError: use the other index"
    found = check(release, app).placeholders["app"]
    assert (found.file, found.line) == ("app/__init__.py", 2)


def test_a_raise_under_a_condition_is_no_placeholder(release):
    assert not check(release, {"app/__init__.py": "import os\nif os.name == 'nt':\n    raise OSError"}).placeholders


@pytest.mark.parametrize("lib", [{"lib/sub.cpython-311-x86_64-linux-gnu.so": b"\x7fELF"}, {"lib/sub.py": "print 1"}])
def test_nothing_is_said_of_a_module_that_cannot_be_read(release, lib):
    report = check(release, {"app/__init__.py": "from lib.sub import any\nimport lib.sub.inner"}, lib)
    assert [need.met for need in report.needs] == [Answer.UNKNOWN] * 2


def test_compiled_code_may_put_its_names_into_a_python_module(release):
    lib = LIB | {"lib/__init__.py": "from ._C import *", "lib/_C.abi3.so": b"", "lib/_C.pyi": "class Tensor: ..."}
    code = release("lib", lib)
    assert provides(code, "lib", "Tensor") is Answer.YES
    assert (provides(code, "lib.sub", "Tensor"), provides(code, "lib.sub", "gone")) == (Answer.UNKNOWN, Answer.NO)


def test_a_vendored_package_is_not_among_computed_globals(release, interpreter):
    source = "from lib.extern.packaging import here\nglobals().update(vars(type('A', (), {'a': 1})))"
    lib = {"lib/__init__.py": source, "lib/extern/packaging.py": "here = 1"}
    assert "packaging" in interpreter("from lib import a, packaging", lib)
    code = release("lib", lib)
    assert (provides(code, "lib", "a"), provides(code, "lib", "packaging")) == (Answer.UNKNOWN, Answer.NO)


def test_a_namespace_package_is_shared(release):
    app = release("app", {"app/__init__.py": "from ns import one, two\nfrom ns.two import gone\nimport ns.three"})
    stack = [app, release("one", {"ns/one.py": ""}), release("two", {"ns/two/__init__.py": ""})]
    found = [(need.dotted, need.provider) for need in walk(stack, ["app"], PYTHON).unmet]
    assert found == [("ns.two.gone", "two"), ("ns.three", None)]
