import sys

import pytest

from tests.support.builds import add_build_tools
from tests.support.channel import ToyChannel
from tests.support.universe import WORLD


@pytest.fixture
def world(universe):
    """The scenarios' world: torch, `server` (which pins it), `kernels` (a wheel for each torch) and `models`."""
    universe.load(WORLD)
    return universe


@pytest.fixture
def lockable(world, server, monkeypatch, cache_dir):
    """The world, with a conda channel and build tools."""
    (cache_dir / "conda").unlink()
    channel = ToyChannel(server)
    channel.add("python", "3.11.9", files={"bin/python": f'#!/bin/sh\nexec {sys.executable} "$@"\n'})
    channel.add("pip", "1.0")
    channel.add("libstdcxx-ng", "14.1")
    channel.add_compilers(["12.4", "12.8"])
    for library in ("cublas", "curand", "cusolver", "cusparse"):
        channel.add(f"lib{library}-dev", "12.4")
    add_build_tools(world.index)
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root)
    monkeypatch.setenv("LOCKGEN_MIRROR", f"{server.root}={server.root}/")
    return world
