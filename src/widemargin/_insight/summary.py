"""What a table model made of its table, as plain data and as text."""

import textwrap
from typing import Any

from widemargin._files.tables.model import TableModel
from widemargin._files.tables.table import Table, listed
from widemargin._files.tables.target import CLASSIFICATION, ONE_CLASS, REGRESSION
from widemargin._insight.diagnosis import diagnose
from widemargin._insight.diagnosis.findings import Finding
from widemargin._insight.wording import aligned

_MOST_LINES = 60


def summarise(model: TableModel, table: Table) -> dict[str, Any]:
    """The columns, parameters, scores and findings of a model that was fitted to this table."""
    columns = [{"name": column.name, "kind": column.kind, "treatment": column.treatment} for column in model.columns_]
    columns += [{"name": name, "kind": "dropped", "treatment": reason} for name, reason in model.dropped_.items()]
    places = {name: place for place, name in enumerate(table.frame.columns)}
    fields = ("kind", "title", "evidence", "cure")
    return {
        "task": model.task_,
        "target": model.target_,
        "classes": model.classes_.tolist() if model.task_ == CLASSIFICATION else None,
        "rows": model.n_rows_,
        "columns": sorted(columns, key=lambda column: places.get(column["name"], 0)),
        "scaler": model.scaler,
        "features": model.estimator_.n_features_in_,
        "parameters": model.best_params_,
        "support_vectors": len(model.estimator_.support_),
        "evaluation": model.evaluation_,
        "findings": [{name: getattr(found, name) for name in fields} for found in diagnose(model, table).findings],
    }


def as_text(summary: dict[str, Any]) -> str:
    task, evaluation = summary["task"], summary["evaluation"]
    what = "A one-class model" if task == ONE_CLASS else f"{task.capitalize()} of {summary['target']!r}"
    classes = f" ({listed(summary['classes'], 6)})" if summary["classes"] else ""
    columns = [list(column.values()) for column in summary["columns"]]
    unlisted = [f"  and {len(columns) - _MOST_LINES:,} more, which --json lists"] * (len(columns) > _MOST_LINES)
    chosen = (
        f"{name} {value if name == 'kernel' else f'{value:.4g}'}" for name, value in summary["parameters"].items()
    )
    baseline = {CLASSIFICATION: "commonest class", REGRESSION: "mean"}.get(task, "aim")
    scores = [
        [name.replace("_", " "), f"{value:#.4g}", f"{evaluation['baseline'][name]:#.4g}"]
        for name, value in evaluation["scores"].items()
    ]
    findings = [textwrap.indent(str(Finding(**finding)), "  ") for finding in summary["findings"]]
    lines = [
        f"{what}{classes} from {summary['rows']:,} rows",
        f"\nColumns ({summary['features']:,} features, scaler {summary['scaler']})",
        textwrap.indent(aligned(columns[:_MOST_LINES]), "  "),
        *unlisted,
        f"\nModel\n  {', '.join(chosen)}; {summary['support_vectors']:,} support vectors",
        f"\nScores on {evaluation['rows']:,} rows unseen by scaling and search ({evaluation['method']})",
        textwrap.indent(aligned([["", "model", baseline], *scores]), "  "),
        "\nFindings",
        *(findings or ["  No problems found."]),
    ]
    return "\n".join(lines)
