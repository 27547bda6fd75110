"""Describe a model on one self-contained HTML page: its scores, its faults and their cures, how it decides, and the
rows to review. The page shows some rows of the file, so share it as you would the data."""

import argparse

from widemargin._cli.common import add_reading_options, loading, protect_inputs, reading_options, tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file")
    parser.add_argument("file", metavar="FILE", help="the training file, or any other with the target")
    parser.add_argument("-o", "--output", metavar="OUT", required=True, help="the page to write, such as report.html")
    parser.add_argument("--new", metavar="FILE", help="later rows, to check for drift; they need no target")
    parser.add_argument("--target", metavar="COLUMN", help="the true answers, if the model does not know their name")
    parser.add_argument("--title", help="the page's heading")
    add_reading_options(parser)


def run(options: argparse.Namespace) -> None:
    files = [options.file, *filter(None, [options.new])]
    protect_inputs(options.output, options.model, *files)
    with loading():
        from widemargin import load, read_table, report
        from widemargin._files.tables.bare import as_table_model

    model = as_table_model(load(options.model), options.target)
    table, *new = (read_table(path, model.names_in_, **reading_options(options)) for path in files)
    report(model, table, path=options.output, X_new=new[0] if new else None, title=options.title)
    tell(f"Wrote {options.output}")
