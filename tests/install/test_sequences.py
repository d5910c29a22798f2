"""Random sequences of edits, tampering and create. A model of what is installed says what verify must answer."""

import random

import pytest

NAMES = ("alpha", "beta", "paired")


class Model:
    def __init__(self, world, chance):
        self.world, self.chance = world, chance
        self.asked = {"alpha"}
        self.releases = 2
        world.write_spec("alpha")
        self.locked = world.call("lock", "toy", "--json").versions
        self.create()

    def relock(self, *words):
        self.locked = self.world.call(words[0], "toy", *words[1:], "--json").versions

    def add(self):
        name = self.chance.choice(NAMES)
        versions = ("==2.5.1", "==2.6.0") if name == "paired" else ("", "==1.0", ">=2")
        self.asked.add(name)
        self.relock("add", name + self.chance.choice(versions))

    def remove(self):
        if len(self.asked) > 1:
            self.asked.remove(name := self.chance.choice(sorted(self.asked)))
            self.relock("remove", name)

    def upgrade(self):
        self.releases += 1
        self.world.index.add("alpha", f"{self.releases}.0")
        self.relock("lock", "--upgrade")

    def install(self):
        name, version = self.chance.choice(NAMES[:2]), self.chance.choice(("1.0", "2.0"))
        self.world.uv("install", "--reinstall", f"{name}=={version}")
        self.installed[name] = version
        self.damaged.discard(name)

    def uninstall(self):
        if self.installed:
            self.world.uv("uninstall", name := self.chance.choice(sorted(self.installed)))
            del self.installed[name]
            self.damaged.discard(name)

    def damage(self):
        if self.installed:
            name = self.chance.choice(sorted(self.installed))
            with (self.world.site / name / "__init__.py").open("a") as file:
                file.write("__version__ = 'damaged'\n")
            self.damaged.add(name)

    def create(self):
        self.world.create()
        self.installed, self.damaged = dict(self.locked), set()
        code = f"print({{name: __import__(name).__version__ for name in {list(self.locked)}}})"
        assert self.world.python(code) == str(self.locked)

    def wrong(self):
        names = self.locked.keys() | self.installed.keys()
        return {name for name in names if self.locked.get(name) != self.installed.get(name)} | self.damaged


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_verify_is_always_right(world, seed):
    chance = random.Random(seed)
    model = Model(world, chance)
    steps = 2 * ["add", "install", "uninstall", "damage", "create"] + ["remove", "upgrade"]
    chance.shuffle(steps)
    for number, step in enumerate([*steps, "create"]):
        getattr(model, step)()
        result = world.verify(status=1 if model.wrong() else 0)
        assert {error["package"] for error in result.errors} == model.wrong(), steps[: number + 1]
