"""Scale each feature of a LIBSVM data file onto an interval, and print the result."""

import argparse
import math
import sys

from widemargin._cli.common import loading, protect_inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="the rows to scale")
    parser.add_argument("-l", dest="lower", type=float, default=-1.0, help="the interval's lower end (default: -1)")
    parser.add_argument("-u", dest="upper", type=float, default=1.0, help="its upper end (default: 1)")
    parser.add_argument("-y", dest="labels", type=float, nargs=2, metavar=("LOWER", "UPPER"), help="scale labels too")
    ranges = parser.add_mutually_exclusive_group()
    ranges.add_argument("-s", dest="save", metavar="FILE", help="save the ranges")
    ranges.add_argument("-r", dest="restore", metavar="FILE", help="use saved ranges, and their intervals")


def run(options: argparse.Namespace) -> None:
    onto, labels_onto = (options.lower, options.upper), options.labels and tuple(options.labels)
    if not all(-math.inf < low < high < math.inf for low, high in (onto, labels_onto or onto)):
        raise ValueError("An interval's ends must be finite, with the lower below the upper.")
    protect_inputs(options.save, options.data)
    with loading():
        from widemargin._files.libsvm.scaling import scale_file

    sys.stdout.buffer.writelines(scale_file(options.data, onto, labels_onto, options.save, options.restore))
