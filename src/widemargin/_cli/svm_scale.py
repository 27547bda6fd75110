"""Scale each feature of a LIBSVM data file onto an interval, and print the result."""

import argparse
import dataclasses
import math
import sys

from widemargin._cli.common import protect_inputs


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
    from widemargin._files.libsvm.data import format_rows, read_labelled
    from widemargin._files.libsvm.scaling import Ranges
    from widemargin._files.streams import replacing

    rows = read_labelled(options.data)
    if options.restore:
        ranges = Ranges.read(options.restore)
        ranges.warn_of_strangers(rows, options.data)
        if labels_onto and not ranges.targets:
            ranges = dataclasses.replace(ranges, targets=Ranges.measure(rows, onto, labels_onto).targets)
    else:
        ranges = Ranges.measure(rows, onto, labels_onto)
    if options.save:
        with replacing(options.save) as file:
            file.write(ranges.text().encode())
    for labels, features in ranges.apply(rows):
        sys.stdout.buffer.writelines(format_rows(labels, features))
