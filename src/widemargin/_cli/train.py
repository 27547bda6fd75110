"""Recognise a table's columns, scale them, tune and calibrate an SVM, score it on held-out rows, and save it."""

import argparse
import json
import textwrap
import time
from pathlib import Path
from typing import Any

from widemargin._cli.common import add_names, add_reading_options, printable, protect_inputs, reading_options, tell

_KINDS = {"number": "numbers", "category": "categories", "date": "dates", "text": "free text"}
_MOST_LINES = 60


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
    group.add_argument("--jobs", type=int, metavar="N", help="threads (default: all cores)")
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
    from widemargin import TableModel, read_table, save

    plain = (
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
    model = TableModel(
        kinds={name: kind for kind in _KINDS for name in getattr(options, kind)},
        class_weight=_class_weight(options.class_weight),
        random_state=options.seed,
        n_jobs=options.jobs,
        device=options.device,
        verbose=not options.quiet,
        **{name: getattr(options, name) for name in plain if getattr(options, name) is not None},
    )
    table = read_table(options.file, [options.target] if options.target else [], **reading_options(options))
    if not options.quiet:
        tell(f"Read {len(table):,} rows from {options.file}")
    save(model.fit(table).set_params(verbose=False, n_jobs=None, device="cpu"), output)
    summary = _summarise(model, table) | {"model": output, "seconds": round(time.monotonic() - start, 2)}
    print(json.dumps(summary, indent=2) if options.json else printable("\n".join(_lines(summary))))


def _summarise(model: Any, table: Any) -> dict[str, Any]:
    columns = [{"name": column.name, "kind": column.kind, "treatment": column.treatment} for column in model.columns_]
    columns += [{"name": name, "kind": "dropped", "treatment": reason} for name, reason in model.dropped_.items()]
    places = {name: place for place, name in enumerate(table.frame.columns)}
    return {
        "task": model.task_,
        "target": model.target_,
        "classes": model.classes_.tolist() if hasattr(model, "classes_") else None,
        "rows": model.n_rows_,
        "columns": sorted(columns, key=lambda column: places.get(column["name"], 0)),
        "scaler": model.scaler,
        "features": model.estimator_.n_features_in_,
        "parameters": model.best_params_,
        "support_vectors": len(model.estimator_.support_),
        "evaluation": model.evaluation_,
        "findings": _findings(model, table),
    }


def _findings(model: Any, table: Any) -> list[dict[str, str]]:
    from widemargin import diagnose

    fields = ("kind", "title", "evidence", "cure")
    return [{name: getattr(finding, name) for name in fields} for finding in diagnose(model, table).findings]


def _lines(summary: dict[str, Any]) -> list[str]:
    from widemargin._files.tables.table import listed
    from widemargin._insight.diagnosis.findings import Finding
    from widemargin._insight.wording import aligned

    task, evaluation = summary["task"], summary["evaluation"]
    what = "A one-class model" if task == "one-class" else f"{task.capitalize()} of {summary['target']!r}"
    classes = f" ({listed(summary['classes'], 6)})" if summary["classes"] else ""
    columns = [list(column.values()) for column in summary["columns"]]
    unlisted = [f"  and {len(columns) - _MOST_LINES:,} more, which --json lists"] * (len(columns) > _MOST_LINES)
    chosen = (
        f"{name} {value if name == 'kernel' else f'{value:.4g}'}" for name, value in summary["parameters"].items()
    )
    baseline = {"classification": "commonest class", "regression": "mean"}.get(task, "aim")
    scores = [
        [name.replace("_", " "), f"{value:#.4g}", f"{evaluation['baseline'][name]:#.4g}"]
        for name, value in evaluation["scores"].items()
    ]
    findings = [textwrap.indent(str(Finding(**finding)), "  ") for finding in summary["findings"]]
    return [
        f"{what}{classes} from {summary['rows']:,} rows",
        f"\nColumns ({summary['features']:,} features, scaler {summary['scaler']})",
        textwrap.indent(aligned(columns[:_MOST_LINES]), "  "),
        *unlisted,
        f"\nModel\n  {', '.join(chosen)}; {summary['support_vectors']:,} support vectors",
        f"\nScores on {evaluation['rows']:,} rows unseen by scaling and search ({evaluation['method']})",
        textwrap.indent(aligned([["", "model", baseline], *scores]), "  "),
        "\nFindings",
        *(findings or ["  No problems found."]),
        f"\nSaved {summary['model']} after {summary['seconds']:.1f} s",
    ]
