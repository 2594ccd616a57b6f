"""A kind of load whose source and steps a test controls."""

from contextlib import contextmanager

from loadbay import loads
from loadbay.control.plans import Plan
from loadbay.core.environment import Environment
from loadbay.core.steps import StepResult, StepSpec
from loadbay.core.touches import Touches
from loadbay.definitions.project import parse_load


class FakeKind:
    """It takes the place of every kind. A load is known by the table that it fills, which has its name."""

    def __init__(self, monkeypatch):
        monkeypatch.setattr(loads, "kind_of", lambda _: self)
        self.work = {}
        self.touched = {}
        self.found = {}
        self.wakers = {}
        self.runs = []

    def touches(self, load, environment):
        return self.touched.get(load.to.partition("@")[0], Touches())

    def steps(self, name, load, options, environment):
        return [StepSpec(name, name, load.kind, load.plain(), options)]

    def run(self, spec, context):
        self.runs.append(spec.name)
        return self.work.get(spec.name, lambda _: StepResult(rows_inserted=1))(context)

    def waiting(self, load, environment):
        found = self.found.get(load.to.partition("@")[0])
        if isinstance(found, Exception):
            raise found
        return found if isinstance(found, loads.Waiting) else loads.Waiting(found)

    @contextmanager
    def watch(self, load, environment, wake):
        name = load.to.partition("@")[0]
        self.wakers[name] = wake
        yield
        del self.wakers[name]


def raising(error):
    def work(_):
        raise error

    return work


def plan_of(root, *names, name=None, threads=4, **keys):
    """`keys` are more keys of each load, by its name."""
    defined = {
        n: parse_load({"kind": "files", "from": f"{n}/*.csv", "to": f"{n}@warehouse", **keys.get(n, {})}) for n in names
    }
    return Plan(name or names[0], defined, Environment(root), threads=threads)
