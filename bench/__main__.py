import argparse
import compileall
import sys
from contextlib import ExitStack
from pathlib import Path

import loadbay
from bench import peers
from bench.report import markdown
from bench.trials import Bench
from bench.workloads import WORKLOADS
from tests.servers import ServerMissing


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench", description="Measures loadbay beside tuned peers.")
    parser.add_argument("workloads", nargs="*", metavar="workload", help=f"{', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--rows", type=int, default=2_000_000, help="rows in the large file; other sizes scale with it")
    parser.add_argument("--repeat", type=int, default=3, help="runs to take the median of")
    parser.add_argument("--only-loadbay", action="store_true", help="neither install nor run the peers")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if min(options.rows, options.repeat) < 1:
        parser.error("--rows and --repeat must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    if not options.only_loadbay:
        peers.prepare()
    # An installed package has its bytecode; an editable one lacks it under PYTHONDONTWRITEBYTECODE.
    compileall.compile_dir(Path(loadbay.__file__).parent, quiet=1)
    results = []
    try:
        for name in options.workloads or WORKLOADS:
            print(name, file=sys.stderr)
            with ExitStack() as stack:
                for result in WORKLOADS[name](Bench(options.rows, options.repeat, options.only_loadbay, stack)):
                    results.append(result)
    except ServerMissing as missing:
        raise SystemExit(str(missing)) from missing
    finally:
        if results:  # A late failure does not cost the rows already measured.
            print(markdown(results))


if __name__ == "__main__":
    main()
