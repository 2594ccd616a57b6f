"""The table that the documentation shows."""

from dataclasses import dataclass

from bench.trials import Cost


@dataclass(frozen=True)
class Result:
    workload: str
    loadbay: str
    goal: str
    met: bool | None
    peers: str = ""
    floor: str = ""
    ratio: str = ""


def against_peers(workload: str, loadbay: Cost, peers: dict[str, Cost], floors: dict[str, Cost], goal: float) -> Result:
    """The goal is a ratio to the fastest peer, so without peers it is neither met nor missed."""
    wanted = f"{goal:g}× the best peer"
    if not peers:
        return Result(workload, str(loadbay), wanted, None)
    ratio = min(peer.seconds for peer in peers.values()) / loadbay.seconds
    return Result(workload, str(loadbay), wanted, ratio >= goal, _listed(peers), _listed(floors), f"{ratio:.2f}×")


def markdown(results: list[Result]) -> str:
    verdicts = {True: "yes", False: "**no**", None: ""}
    header = ["Workload", "loadbay", "Tuned peers", "Floor", "Ratio", "Goal", "Met"]
    rows = [[r.workload, r.loadbay, r.peers, r.floor, r.ratio, r.goal, verdicts[r.met]] for r in results]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _listed(costs: dict[str, Cost]) -> str:
    return "; ".join(f"{name} {cost}" for name, cost in costs.items())
