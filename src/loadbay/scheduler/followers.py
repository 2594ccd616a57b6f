"""`after` and `after_all`. Whether a follower is due is read from the catalog, so no success can slip past."""

from collections import defaultdict
from collections.abc import Collection, Container, Mapping, Sequence

from loadbay.catalog import Catalog
from loadbay.catalog.executions import Request
from loadbay.catalog.milestones import Milestone
from loadbay.control.plans import Plan


class Followers:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._plans: Mapping[str, Plan] = {}
        self._with_params: set[str] = set()
        self._of_input: dict[str, list[str]] = {}
        self._seen = 0
        # Those that may be due.
        self._open: set[str] = set()

    def adopt(self, plans: Mapping[str, Plan]) -> None:
        self._plans = {name: plan for name, plan in plans.items() if _inputs(plan)}
        self._with_params = {name for name, plan in plans.items() if plan.options.params or plan.hidden}
        self._of_input, self._seen, self._open = defaultdict(list), 0, set()
        for name, plan in self._plans.items():
            for each in _inputs(plan):
                self._of_input[each].append(name)

    def queue_due(self, on: Container[str], switched: Collection[str]) -> None:
        if not self._plans:
            return
        successes = self._catalog.milestones.since(self._seen)
        self._open.update(name for each in successes for name in self._of_input.get(each, ()))
        self._open.update(name for name in switched if name in self._plans)
        self._seen = max(successes.values(), default=self._seen)
        for name in sorted(self._open):
            with self._catalog.database.transaction():
                is_settled = name not in on or self._answer(self._plans[name])
            if is_settled:
                self._open.remove(name)

    def _answer(self, plan: Plan) -> bool:
        """False if it is too early to say."""
        assert plan.schedule is not None
        catalog, milestones = self._catalog, self._catalog.milestones
        inputs, consumed = [milestones.of(name) for name in _inputs(plan)], milestones.of(plan.name).consumed
        news = [each for each in inputs if each.success > consumed]
        if not news or (plan.schedule.after_all and len(news) < len(inputs)):
            return True
        # What is running may yet do the follower's work, and a burst is answered once at its end.
        if catalog.queue.is_running(plan.name) or catalog.queue.waiting(plan.name):
            return False
        for each in news:
            if each.success_in and not catalog.steps.loads_to_come(each.success_in).isdisjoint(plan.loads):
                return False
        own = {name: milestones.of(name) for name in plan.loads}
        left = [name for name, load in own.items() if not _has_seen(load, news) or load.success_in != load.start_in]
        if plan.name not in own and not self._with_params.isdisjoint([plan.name, *_inputs(plan)]):
            # The same loads with other parameters are other work, which nothing has done yet.
            catalog.queue.add(plan.name, "EVENT", wants_retry=True)
        elif not all(_has_seen(load, news) for load in own.values()):
            only = tuple(left) if len(left) < len(own) else ()
            catalog.queue.add(plan.name, "EVENT", Request(only=only), wants_retry=True)
        elif not left and plan.name not in own:
            milestones.succeeded(plan.name, news[-1].success_in)
        milestones.consume(plan.name, max(each.success for each in news))
        return True


def _inputs(plan: Plan) -> Sequence[str]:
    return (plan.schedule.after or plan.schedule.after_all or ()) if plan.schedule else ()


def _has_seen(load: Milestone, news: Sequence[Milestone]) -> bool:
    """Whether it started after each of these successes, or in the same execution."""
    return all(load.start >= each.success or load.start_in == each.success_in for each in news)
