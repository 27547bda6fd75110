"""The kernel suite's measurements on further data sets and settings."""

from benchmarks.kernel_workloads import OTHERS
from benchmarks.suites.kernel import compare


def run(options):
    compare(options, "Other kernel workloads (peak memory is with the default cache)", OTHERS)
