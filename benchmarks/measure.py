"""Timing, memory and tables, shared by the suites."""

import re
import statistics
import time
import tracemalloc


def timed(job, seconds=1.5, most=5):
    """The median time of ``job()`` and its last result. It runs ``most`` times, or until ``seconds`` are spent.

    The caller warms the job up first.
    """
    time.sleep(0.2)  # the last contestant's idle threads stop spinning
    times = []
    while len(times) < most and sum(times) < seconds:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def peak_megabytes(job):
    """The most memory that ``job()`` holds at once in Python objects and NumPy arrays."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def chosen(workloads, options):
    """The workloads, each with a ``name``, that ``--only`` selects."""
    return [workload for workload in workloads if re.search(options.only, workload.name)]


class Table:
    """A Markdown table, printed a row at a time."""

    def __init__(self, title, *columns):
        self._widths = [28, *(max(len(column), 8) for column in columns[1:])]
        print(f"\n{title}\n")
        self.row(*columns)
        self.row(*("-" * width for width in self._widths))

    def row(self, *cells):
        texts = ("" if cell is None else _figure(cell) if isinstance(cell, float) else str(cell) for cell in cells)
        print("|", " | ".join(map(str.ljust, texts, self._widths)), "|", flush=True)


def _figure(value):
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def summarise(what, ratios):
    if ratios:
        print(f"\n{what}: geometric mean {statistics.geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")
