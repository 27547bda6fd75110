"""Time widemargin beside the installed peers, and check its answers from outside."""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path

# These overrides halve the BLAS's speed, which would flatter us. They must go before NumPy loads.
for override in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(override, None)


def main():
    suites = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "suites")])]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets that docs/benchmarks.md describes")
    parser.add_argument("suites", nargs="*", default=["kernel"], help=f"any of {', '.join(suites)}")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the workloads whose names match")
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="time widemargin alone")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"no suite is called {', '.join(unknown)}; choose from {', '.join(suites)}")
    for suite in options.suites:
        importlib.import_module(f"benchmarks.suites.{suite}").run(options)


main()
