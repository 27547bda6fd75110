"""Write the model files of the present format, and their answers. Run ``python -m tests.files.make_fixtures``.

The files of a released format must never be made again: they show that later versions still read it.
"""

import json
from pathlib import Path

import numpy as np

from tests.files.samples import blobs, orders
from widemargin import SVRCV, LinearSVC, PegasosRegressor, StructuredSVM, TableModel, save
from widemargin._files.models.archive import FORMAT
from widemargin.structured import Chain

FIXTURES = Path(__file__).with_name("fixtures")


def answers(name, model):
    """A model's answers for its own sample."""
    if name == "table":
        return model.predict_proba(orders(30))[:5]
    X = blobs(count=30)[0][:5]
    return np.array(model.predict([X])) if name == "chain" else getattr(model, "decision_function", model.predict)(X)


def main():
    X, y, quantity = blobs(count=30)
    models = {
        "table": TableModel("size", gamma=0.2).fit(orders(30)),
        "search": SVRCV(Cs=[1, 4], gammas=[0.5]).fit(X, quantity),
        "linear": LinearSVC().fit(X, y),
        "stream": PegasosRegressor(random_state=0).partial_fit(X, quantity),
        "chain": StructuredSVM(Chain()).fit(np.split(X, 6), np.split(y, 6)),
    }
    (folder := FIXTURES / f"format{FORMAT}").mkdir(parents=True, exist_ok=True)
    for name, model in models.items():
        save(model, folder / f"{name}.wm")
    expected = {name: answers(name, model).round(8).tolist() for name, model in models.items()}
    (folder / "answers.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
