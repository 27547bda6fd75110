"""Fit and predict on the kernel workloads, beside the fastest peer."""

import numpy as np

import widemargin
from benchmarks.kernel_workloads import TABLE, peers
from benchmarks.measure import Table, chosen, peak_megabytes, summarise, timed
from benchmarks.optimality import kkt_gap


def _contest(workload, library, X, y, queries, **changes):
    """The seconds to fit and to predict, and the model."""
    workload.make(library, **changes).fit(X[:1500], y[:1500]).predict(queries[:100])
    fit, model = timed(lambda: workload.make(library, **changes).fit(X, y))
    return fit, timed(lambda: model.predict(queries), seconds=0.5, most=25)[0], model


def compare(options, title, workloads):
    columns = "Fit, s", "Default cache", "Best peer", "Peer, s", "Ratio", "KKT gap", "Peak MB"
    table = Table(title, "Workload", *columns, "Predict, s", "Peer, s", "Ratio")
    fit_ratios, predict_ratios = [], []
    for workload in chosen(workloads, options):
        X, y = workload.load(options.data)
        queries = X[:4000]
        workload.make(widemargin).fit(X, y).predict(queries)  # compiles every path that this workload takes
        fit, predict, model = _contest(workload, widemargin, X, y, queries)
        plain = workload.make(widemargin, cache_size=200)
        default_fit = timed(lambda plain=plain, X=X, y=y: plain.fit(X, y))[0]
        peak = peak_megabytes(lambda plain=plain, X=X, y=y: plain.fit(X, y))
        gap = kkt_gap(model, X, y)
        if gap > model.tol:
            raise SystemExit(f"{workload.name}: the outside check finds a gap of {gap:.3g}, so the time does not count")

        fits, predictions = [], []
        for name, library, precisions in peers(workload.model) if options.peers else []:
            for precision in precisions:
                seconds = _contest(workload, library, X.astype(precision), y, queries)
                fits.append((seconds[0], name))
                predictions += [seconds[1]] if precision is np.float64 else []
        fit_cells, predict_cells = [None] * 3, [None] * 2
        if fits:
            best, name = min(fits)
            fit_ratios.append(best / fit)
            predict_ratios.append(min(predictions) / predict)
            fit_cells, predict_cells = [name, best, fit_ratios[-1]], [min(predictions), predict_ratios[-1]]
        table.row(workload.name, fit, default_fit, *fit_cells, gap, peak, predict, *predict_cells)
    summarise("Fit", fit_ratios)
    summarise("Predict", predict_ratios)


def run(options):
    compare(options, "Kernel workloads (peak memory is with the default cache)", TABLE)
