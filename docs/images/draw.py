"""Draw the manual's pictures again. From the project's folder: python -m docs.images.draw"""

import io
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import make_circles, make_moons

from benchmarks.browser import chromium, explorer, open_explorer
from widemargin import SVC, SVCCV, SVR, TableModel, plot, report

HERE = Path(__file__).parent
RANDOM = np.random.default_rng(3)
SIDES = np.repeat([-1, 1], 15)
APART = RANDOM.normal(0, 0.5, (30, 2)) + np.outer(SIDES, [1.4, 1.0])
MOONS = make_moons(160, noise=0.25, random_state=0)


def keep(name, png):
    Image.open(io.BytesIO(png)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        HERE / name, optimize=True
    )


def panels(name, count, draw):
    figure = Figure((4.8 * count, 4.2), layout="constrained")
    draw(*np.ravel(figure.subplots(1, count)))
    figure.savefig(png := io.BytesIO(), dpi=100)
    keep(name, png.getvalue())


def boundary(ax, title, model, X, y):
    plot.boundary(model.fit(X, y), X, y, ax=ax).set_title(title, pad=42)


def margin(left, right):
    model = SVC(kernel="linear", C=np.inf)
    boundary(left, "The widest margin", model, APART, SIDES)
    alpha = np.zeros(len(APART))
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    right.bar(range(len(alpha)), alpha, color=np.where(SIDES > 0, "#e69f00", "#0072b2"))
    right.set(xlabel="row", ylabel="alpha")
    right.set_title("Only the rows on it have a multiplier", pad=42)
    right.spines[["top", "right"]].set_visible(False)


def price(*axes):
    for ax, C in zip(axes, [100, 0.3], strict=True):
        boundary(ax, f"C = {C}", SVC(kernel="linear", C=C), np.vstack([APART, [0.3, 0.2]]), [*SIDES, -1])


def kernels(*axes):
    X, y = make_circles(100, noise=0.1, factor=0.4, random_state=0)
    models = {"polynomial, degree 2": SVC(kernel="poly", degree=2, coef0=1, C=10), "RBF": SVC(C=10)}
    for ax, (title, model) in zip(axes, models.items(), strict=True):
        boundary(ax, title, model, X, y)


def reach(*axes):
    for ax, gamma in zip(axes, [0.05, 2, 100], strict=True):
        boundary(ax, f"gamma = {gamma}", SVC(gamma=gamma, C=3), *MOONS)


def tuning(left, right):
    search = SVCCV(Cs=10.0 ** np.arange(-2, 5), gammas=10.0 ** np.arange(-3, 4), cv=5)
    search.fit(*make_moons(600, noise=0.25, random_state=0))
    plot.heatmap(search, ax=left)
    plot.c_curve(search, ax=right)


def tube(*axes):
    X = RANDOM.uniform(-3, 3, (60, 1))
    y = np.sin(1.5 * X[:, 0]) + RANDOM.normal(0, 0.2, 60)
    for ax, epsilon in zip(axes, [0.1, 0.35], strict=True):
        plot.tube(SVR(C=10, gamma=0.5, epsilon=epsilon).fit(X, y), X, y, ax=ax).set_title(
            f"epsilon = {epsilon}", pad=42
        )


def speed():
    """The first table of the kernel benchmarks, as bars."""
    table = (HERE.parent / "benchmarks" / "kernel.md").read_text(encoding="utf-8").split("\n\n| ")[1].split("\n\n")[0]
    header, _, *rows = ([cell.strip() for cell in line.strip("| ").split("|")] for line in table.splitlines())
    ratios, names = zip(*sorted((float(row[header.index("Ratio")]), row[0]) for row in rows), strict=True)
    figure = Figure((8, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(names, ratios, color="#0072b2"), [f"{ratio:.3g}x" for ratio in ratios], padding=3)
    axes.set(xscale="log", xlim=(1, 1.4 * max(ratios)), xlabel="fitting speed, as a multiple of the fastest peer's")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(png := io.BytesIO(), dpi=110)
    keep("speed.png", png.getvalue())


def pages():
    table = HERE.parents[1] / "examples" / "churn.csv"
    with tempfile.TemporaryDirectory() as folder, explorer() as address, chromium() as browser:
        report(TableModel("churned").fit(table), table, path=(path := Path(folder) / "report.html"))
        page = browser.new_page(viewport={"width": 1120, "height": 900})
        page.goto(path.as_uri())
        last = page.locator("#quality").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1120, "height": last["y"] + last["height"] + 12}
        keep("report.png", page.screenshot(full_page=True, clip=clip))
        open_explorer(page, address)
        page.get_by_role("button", name="circles").click()
        page.wait_for_timeout(1000)
        keep("explorer.png", page.screenshot())


if __name__ == "__main__":
    for picture, count in [(margin, 2), (price, 2), (kernels, 2), (reach, 3), (tuning, 2), (tube, 2)]:
        panels(f"{picture.__name__}.png", count, picture)
    speed()
    pages()
