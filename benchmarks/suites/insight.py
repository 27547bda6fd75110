"""The time to diagnose, explain and report on large data, and the explorer's redraw in a real browser."""

import statistics
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
from sklearn.datasets import make_moons

import widemargin
from benchmarks import datasets
from benchmarks.browser import MODEL, chromium, explorer, open_explorer
from benchmarks.measure import Table, chosen, timed

# From a slider's change, by way of the server and the solver, to the frame after the one that paints the answer.
_REDRAW = f"""async ([slider, values]) => {{
    const times = [], points = {MODEL}('points'), frame = () => new Promise(requestAnimationFrame)
    let arrived = () => {{}}
    points.properties.data.change.connect(() => arrived())
    for (const value of values) {{
        await new Promise(done => setTimeout(done, 50))
        const start = performance.now()
        await new Promise(done => {{ arrived = done; {MODEL}(slider).value = value }})
        await frame()
        await frame()
        times.push(performance.now() - start)
    }}
    return times
}}"""


def _workloads(folder):
    def shell():
        return widemargin.SVC(gamma=0.1, probability=True), *datasets.shell(100_000)

    def regression():
        X = datasets.shell(100_000)[0]
        return widemargin.SVR(gamma=0.1, epsilon=0.3), X[:, :-1], np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + X[:, -1] / 3

    loaders = {
        "shell, RBF": shell,
        "regression, RBF": regression,
        "tall, LinearSVC": lambda: (widemargin.LinearSVC(), *datasets.tall(100_000)),
        "letter, 26 classes": lambda: (widemargin.SVC(C=10), *datasets.load(folder, "letter", datasets.standard)),
        "news20, LinearSVC": lambda: (widemargin.LinearSVC(), *datasets.load(folder, "news20", datasets.tfidf)),
    }
    return [SimpleNamespace(name=name, load=load) for name, load in loaders.items()]


def _reports(options):
    table = Table("Diagnosis and report", "Workload", "Rows", "diagnose, s", "explain, s", "report, s", "Page, MB")
    for workload in chosen(_workloads(options.data), options):
        model, X, y = workload.load()
        widemargin.report(model.fit(X[:2000], y[:2000]), X[:2000], y[:2000])
        model.fit(X, y)
        jobs = (widemargin.diagnose, y), (widemargin.explain, 0), (widemargin.report, y)
        runs = [timed(lambda job=job, arguments=(model, X, last): job(*arguments), most=3) for job, last in jobs]
        table.row(workload.name, f"{len(y):,}", *(seconds for seconds, _ in runs), len(runs[-1][1].encode()) / 1e6)


def _redraws():
    X, y = make_moons(500, noise=0.3, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        pl.DataFrame(X).with_columns(label=y).write_csv(path := Path(folder) / "moons.csv")
        with explorer(path) as address, chromium() as browser:
            open_explorer(page := browser.new_page(), address)
            table = Table("The explorer at 500 points", "Kernel and slider", "Median, ms", "Slowest, ms")
            for kernel, slider, top in [
                ("RBF", "gamma", 2),
                ("RBF", "C", 3),
                ("polynomial", "C", 3),
                ("linear", "C", 3),
            ]:
                page.get_by_role("button", name="Reset").click()
                page.get_by_role("button", name=kernel).click()
                page.wait_for_timeout(500)
                times = page.evaluate(_REDRAW, [slider, np.linspace(-2, top, 20).tolist()])
                table.row(f"{kernel}, {slider}", float(statistics.median(times)), float(max(times)))


def run(options):
    _reports(options)
    if chosen([SimpleNamespace(name="explorer")], options):
        _redraws()
