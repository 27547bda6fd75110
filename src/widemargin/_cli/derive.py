"""Work through a small two-class problem, from the primal to the KKT conditions, in exact fractions where the kernel
allows. The file has a header and up to 30 points. Numbers are used as they stand, and may be fractions such as 1/3."""

import argparse

from widemargin._cli.common import add_names, add_reading_options, loading, printable, read_file, tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a CSV, TSV, Parquet, xlsx or svmlight file")
    parser.add_argument("--target", metavar="COLUMN", help="the column of labels (default: the last)")
    add_names(parser, "--columns", "the features (default: every other column of numbers)")
    parser.add_argument("-C", "--C", default="inf", help="the price of slack (default: inf, the hard margin)")
    parser.add_argument("--kernel", choices=["linear", "poly", "rbf"], default="linear", help="(default: linear)")
    parser.add_argument("--degree", type=int, default=2, help="of the polynomial kernel (default: 2)")
    parser.add_argument("--gamma", default="1", help="the factor on products or distances (default: 1)")
    parser.add_argument("--coef0", default="1", help="the polynomial kernel's constant (default: 1)")
    parser.add_argument("--format", choices=["text", "markdown", "latex"], default="text", help="(default: text)")
    add_reading_options(parser)


def run(options: argparse.Namespace) -> None:
    with loading():
        from widemargin import derive
        from widemargin._insight.points import read_two_classes

    X, y = read_two_classes(read_file(options), options.target, options.columns, tell)
    worked = derive(X, y, options.C, options.kernel, degree=options.degree, gamma=options.gamma, coef0=options.coef0)
    written = {"text": str(worked), "markdown": worked.markdown(), "latex": worked.latex(standalone=True)}
    print(printable(written[options.format]))
