"""An HTTPS adapter that reads the trusted certificates once; requests reads them again for every connection."""

import os
from functools import cache
from ssl import SSLContext
from threading import Lock
from typing import Any

from requests.adapters import HTTPAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH
from urllib3.util import create_urllib3_context

_one_reader = Lock()


class SharedTrustAdapter(HTTPAdapter):
    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, True, cert)
        with _one_reader:
            return host, {**pool, "ssl_context": _context(DEFAULT_CA_BUNDLE_PATH if verify is True else verify)}

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """The context verifies. The base method would name the certificates again."""


@cache
def _context(trusted: str) -> SSLContext:
    context = create_urllib3_context()
    context.load_verify_locations(**{"capath" if os.path.isdir(trusted) else "cafile": trusted})
    return context
