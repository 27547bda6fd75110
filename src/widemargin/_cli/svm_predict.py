"""Predict with a LIBSVM model, from LIBSVM's flags and data format."""

import argparse

from widemargin._cli.common import loading, protect_inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="the rows to predict")
    parser.add_argument("model", metavar="MODEL", help="a model in LIBSVM's format")
    parser.add_argument("output", metavar="OUT", help="the file to write")
    parser.add_argument("-b", dest="probability", type=int, choices=range(2), default=0, help="give probabilities")
    parser.add_argument("-q", dest="quiet", action="store_true", help="print nothing")


def run(options: argparse.Namespace) -> None:
    protect_inputs(options.output, options.data, options.model)
    with loading():
        from widemargin._files.libsvm.predicting import predict_file

    lines = predict_file(options.data, options.model, options.output, bool(options.probability))
    if not options.quiet:
        print("\n".join(lines))
