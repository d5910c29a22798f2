"""Which CUDA and ROCm parts the PyTorch index has."""

import re
from contextlib import suppress

from lockgen.model.origin import PYTORCH_INDEX_URL
from lockgen.runtime.http import HttpError
from lockgen.runtime.runtime import FRESH_SECONDS, Runtime


def listed_variants(runtime: Runtime) -> list[str]:
    """From its top page, which a mirror may lack."""
    top, store = f"{PYTORCH_INDEX_URL}/", runtime.store("listings")
    key = runtime.settings.rewrite(top)
    if (names := store.get(key, max_age=FRESH_SECONDS)) is None:
        names = []
        with suppress(HttpError):
            names = re.findall(r"""href=["'](?:[^"']*/)?(cu1\d{2}|rocm\d+(?:\.\d+)+)/""", runtime.http.get(top).text)
        store.put(key, names)
    return sorted(set(names))
