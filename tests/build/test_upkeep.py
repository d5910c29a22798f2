import re
from fnmatch import fnmatch
from pathlib import Path

import lockgen
from lockgen.install.build.upkeep import DOWNLOADS


def test_clearing_the_cache_knows_every_folder_that_the_source_names():
    source = "".join(file.read_text() for file in Path(lockgen.__file__).parent.rglob("*.py"))
    named = set(re.findall(r'(?:\.store\(|\.writable_cache\(|\b_STORE = )f?"([\w-]+)', source))
    assert "uv" in named
    assert {name for name in named if not any(fnmatch(name, pattern.split("/")[0]) for pattern in DOWNLOADS)} == set()
