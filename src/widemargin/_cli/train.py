"""Recognise a table's columns, scale them, tune and calibrate an SVM, score it on held-out rows, and save it."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

from widemargin._cli.common import add_names, add_reading_options, loading, printable, protect_inputs, read_file, tell

_KINDS = {"number": "numbers", "category": "categories", "date": "dates", "text": "free text"}
_PASSED_ON = (
    "target",
    "task",
    "columns",
    "drop",
    "weight",
    "scaler",
    "kernel",
    "C",
    "gamma",
    "nu",
    "scoring",
    "max_time",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a CSV, TSV, Parquet, xlsx or svmlight file")
    parser.add_argument("-t", "--target", metavar="COLUMN", help="the column to predict (svmlight files need none)")
    parser.add_argument("-o", "--output", metavar="MODEL", help="the model file (default: FILE's name with .wm, here)")
    parser.add_argument(
        "--task", choices=["classification", "regression", "one-class"], help="default: from the target"
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")

    group = parser.add_argument_group("columns")
    add_names(group, "--columns", "use only these")
    add_names(group, "--drop", "leave these out")
    for kind, words in _KINDS.items():
        add_names(group, f"--{kind}", f"treat these as {words}")
    group.add_argument("--weight", metavar="COLUMN", help="the column of the rows' weights")
    group.add_argument("--scaler", choices=["standard", "minmax", "robust", "none"], help="default: standard")

    group = parser.add_argument_group("the model (the kernel, C and gamma are searched for unless given)")
    group.add_argument("--kernel", choices=["linear", "rbf", "poly", "sigmoid"])
    group.add_argument("-C", "--C", type=float, help="the price of a margin error")
    group.add_argument("--gamma", type=float, help="the kernel's factor, on the scaled features")
    group.add_argument("--nu", type=float, help="the share of outliers in a one-class model (default: 0.05)")
    group.add_argument("--scoring", metavar="NAME", help="a scikit-learn scorer to tune for, such as f1_macro")
    group.add_argument("--class-weight", nargs="+", action="extend", metavar="CLASS=WEIGHT", help="or 'balanced'")
    group.add_argument("--max-time", type=float, metavar="SECONDS", help="the time to spend searching")
    group.add_argument("--seed", type=int, default=0, help="for the folds and samples (default: 0)")
    group.add_argument("--jobs", type=int, metavar="N", help="the most threads to use (default: all cores)")
    group.add_argument("--device", default="cpu", help="cuda or cuda:N to train on a GPU (default: cpu)")
    add_reading_options(parser)


def _class_weight(words: list[str] | None) -> Any:
    if words is None or words == ["balanced"]:
        return words and "balanced"
    try:
        return {label: float(weight) for label, weight in (word.rsplit("=", 1) for word in words)}
    except ValueError:
        raise ValueError(f"--class-weight takes 'balanced', or pairs such as spam=5. Got {' '.join(words)}.") from None


def run(options: argparse.Namespace) -> None:
    start, output = time.monotonic(), options.output or f"{Path(options.file).stem}.wm"
    protect_inputs(output, options.file)
    if options.jobs is not None and options.jobs < 1:
        raise ValueError(f"--jobs must be at least 1. Got {options.jobs}.")
    with loading():
        from joblib import parallel_config

        from widemargin import TableModel, save
        from widemargin._insight.summary import as_text, summarise

    model = TableModel(
        kinds={name: kind for kind in _KINDS for name in getattr(options, kind)},
        class_weight=_class_weight(options.class_weight),
        random_state=options.seed,
        device=options.device,
        verbose=not options.quiet,
        **{name: value for name in _PASSED_ON if (value := getattr(options, name)) is not None},
    )
    table = read_file(options)
    if not options.quiet:
        tell(f"Read {len(table):,} rows from {options.file}")
    with parallel_config(n_jobs=options.jobs):  # a limit for this run, which the saved model should not keep
        save(model.fit(table).set_params(verbose=False, device="cpu"), output)
        summary = summarise(model, table)
    seconds = time.monotonic() - start
    if options.json:
        print(json.dumps(summary | {"model": output, "seconds": round(seconds, 2)}, indent=2))
    else:
        print(printable(f"{as_text(summary)}\n\nSaved {output} after {seconds:.1f} s"))
