"""Write a model's predictions for a table as CSV. Columns are matched by name, and the file may be of any length.
If it has the target, the predictions are scored."""

import argparse
import contextlib
import sys

from widemargin._cli.common import add_names, add_reading_options, loading, protect_inputs, reading_options, tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file")
    parser.add_argument("file", metavar="FILE", help="a CSV, TSV, Parquet, xlsx or svmlight file")
    parser.add_argument("-o", "--output", metavar="OUT", help="the file to write (default: standard output)")
    add_names(parser, "--keep", "copy these columns into the output")
    parser.add_argument("--raw", action="store_true", help="put no ' before text that a spreadsheet would run")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    add_reading_options(parser)


def run(options: argparse.Namespace) -> None:
    protect_inputs(options.output, options.model, options.file)
    with loading():
        from tqdm import tqdm

        from widemargin import load
        from widemargin._files.streams import replacing
        from widemargin._files.tables.bare import as_table_model
        from widemargin._files.tables.predictions import Predictions
        from widemargin._files.tables.reading import read_batches

    model = as_table_model(load(options.model))
    predictions = Predictions(model, options.keep, escape=not options.raw)
    with (
        replacing(options.output) if options.output else contextlib.nullcontext(sys.stdout.buffer) as file,
        tqdm(unit=" rows", unit_scale=True, delay=1, leave=False, disable=options.quiet or None) as progress,
    ):
        for table in read_batches(options.file, model.names_in_, **reading_options(options)):
            file.write(predictions.csv(table))
            progress.update(len(table))
        file.flush()
    for message in predictions.surprises.messages():
        tell(f"warning: {message}")
    if options.output and not options.quiet:
        tell(f"Wrote {predictions.rows:,} predictions to {options.output}")
    if predictions.tally and predictions.tally.rows:
        scores = (f"{name.replace('_', ' ')} {value:#.4g}" for name, value in predictions.tally.scores().items())
        tell(f"On the {predictions.tally.rows:,} rows with {model.target_!r}: {', '.join(scores)}")
