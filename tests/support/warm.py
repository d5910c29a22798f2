"""Imported by the process that the tests' lockgen is forked from: what every run would otherwise do for itself."""

import pkgutil
from contextlib import suppress
from importlib import import_module

import lockgen
from lockgen.catalogue.catalogue import load_catalogue
from lockgen.model.value import Value

for name in ("requests", "rattler", "yaml", "tomlkit", "filelock", "rich.console"):
    import_module(name)
for module in pkgutil.walk_packages(lockgen.__path__, "lockgen."):
    if not module.name.endswith(("__main__", ".child")):
        import_module(module.name)


def _declare(kind):
    for each in kind.__subclasses__():
        with suppress(TypeError):
            each.__new__(each)
        _declare(each)


_declare(Value)
load_catalogue().store.wheel_entries("flash-attn")
