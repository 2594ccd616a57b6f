"""Executions that are written straight into the catalog, so that a test decides when each step moves."""

from contextlib import contextmanager

from loadbay.core.steps import StepResult


class Recording:
    def __init__(self, catalog, owner, plan):
        self.catalog, self.owner = catalog, owner
        self.id = catalog.executions.start(plan, "MANUAL", owner)
        self.path = f"/executions/{self.id}"
        self.attempts, self.loads = {}, []

    def add(self, load, steps, *, needs=(), layer=None):
        """`steps` maps each name to the names that it waits for."""
        self.loads.append(load)
        with self.catalog.database.transaction():
            for part, name in enumerate(steps):
                self.attempts[name] = self.catalog.steps.add(self.id, name, load, len(self.loads), part, layer)
            self.catalog.steps.add_dependencies(self.id, "load", {load: dict.fromkeys(needs, False)})
            self.catalog.steps.add_dependencies(self.id, "step", {n: dict.fromkeys(steps[n], False) for n in steps})

    def end(self, name, **result):
        self.catalog.steps.start(self.attempts[name])
        self.catalog.steps.finish(self.attempts[name], "ERROR" if "error" in result else "OK", StepResult(**result))

    def log(self, name, *messages, level="info"):
        with self.catalog.database.transaction():
            for message in messages:
                self.catalog.logs.add(self.attempts[name], level, message)

    def finish(self, status, error=None):
        self.catalog.executions.finish(self.id, self.owner, status, error)


@contextmanager
def recording(project, plan="nightly"):
    with project.catalog(create=True) as catalog, catalog.owners.hold() as owner:
        yield Recording(catalog, owner, plan)
