"""Which torch releases export each symbol, as the default index builds them for x86_64.

The file is a zip. `index.json` lists the releases and the first name of each block. A block holds sorted lines of a
name and, in hexadecimal, a bit for each release. Blocks are compressed separately, so a look-up inflates only one.
"""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_LZMA, ZipFile, ZipInfo

from packaging.version import Version

SHIPPED = Path(__file__).with_name("torch_exports.zip")
_BLOCK = 512


class ExportIndex:
    def __init__(self, path: Path) -> None:
        self._zip = ZipFile(BytesIO(path.read_bytes()))
        contents = json.loads(self._zip.read("index.json"))
        self.releases = [Version(release) for release in contents["releases"]]
        self._firsts: list[str] = contents["blocks"]
        self._masks: dict[str, int] = {}
        self._block = lru_cache(maxsize=256)(self._read_block)

    def releases_with(self, symbols: Iterable[str]) -> list[Version]:
        shared = -1
        for symbol in symbols:
            shared &= self._mask(symbol)
        return self._releases(shared)

    def missing(self, release: Version, symbols: Iterable[str]) -> list[str]:
        bit = 1 << self.releases.index(release)
        return sorted(symbol for symbol in symbols if not self._mask(symbol) & bit)

    def starting_with(self, prefix: str) -> Iterator[tuple[str, list[Version]]]:
        for name, mask in self.masks(prefix):
            yield name, self._releases(mask)

    def masks(self, prefix: str = "") -> Iterator[tuple[str, int]]:
        for number in range(self._block_of(prefix), len(self._firsts)):
            for line in self._block(number).split("\n")[1:]:
                name, _, mask = line.partition(" ")
                if name.startswith(prefix):
                    yield name, int(mask, 16)
                elif name > prefix:
                    return

    def _releases(self, mask: int) -> list[Version]:
        return sorted(release for position, release in enumerate(self.releases) if mask >> position & 1)

    def _mask(self, symbol: str) -> int:
        if symbol not in self._masks:
            block, key = self._block(self._block_of(symbol)), f"\n{symbol} "
            at = block.find(key)
            self._masks[symbol] = 0 if at < 0 else int(block[at + len(key) : at + len(key) + 64].split()[0], 16)
        return self._masks[symbol]

    def _block_of(self, name: str) -> int:
        return max(bisect_right(self._firsts, name) - 1, 0)

    def _read_block(self, number: int) -> str:
        return self._zip.read(str(number)).decode()


@cache
def shipped_index() -> ExportIndex:
    return ExportIndex(SHIPPED)


def render_index(releases: list[Version], masks: Mapping[str, int]) -> bytes:
    """Bit N of a mask stands for `releases[N]`. The same input gives the same bytes."""
    names = sorted(masks)
    blocks = [names[start : start + _BLOCK] for start in range(0, len(names), _BLOCK)]
    contents = {"releases": [str(release) for release in releases], "blocks": [block[0] for block in blocks]}
    output = BytesIO()
    with ZipFile(output, "w") as archive:
        archive.writestr(ZipInfo("index.json"), json.dumps(contents), ZIP_LZMA)
        for number, block in enumerate(blocks):
            archive.writestr(ZipInfo(str(number)), "".join(f"\n{name} {masks[name]:x}" for name in block), ZIP_LZMA)
    return output.getvalue()
