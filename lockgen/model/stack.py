"""A set of builds that are installed together."""

from collections.abc import Iterable, Iterator, Mapping

from packaging.version import Version

from lockgen.model.build import TORCH, Build


class Stack(Mapping[str, Build]):
    """Builds by normalised name, in name order."""

    def __init__(self, builds: Iterable[Build] = ()) -> None:
        self._builds = dict(sorted({build.name: build for build in builds}.items()))

    def __getitem__(self, name: str) -> Build:
        return self._builds[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._builds)

    def __len__(self) -> int:
        return len(self._builds)

    def __repr__(self) -> str:
        return f"Stack({', '.join(map(str, self.values()))})"

    @property
    def torch(self) -> Build | None:
        return self.get(TORCH)

    @property
    def cuda(self) -> Version | None:
        """That of its torch."""
        return self.torch.torch.cuda if self.torch and self.torch.torch else None

    @property
    def extensions(self) -> list[Build]:
        return [build for build in self.values() if build.built_for is not None]

    def with_builds(self, *builds: Build) -> "Stack":
        return Stack([*self.values(), *builds])

    def without(self, *names: str) -> "Stack":
        return Stack(build for build in self.values() if build.name not in names)
