"""What a user of pandas and scikit-learn would write in place of ``widemargin train`` and ``predict``."""

import joblib
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import GridSearchCV, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC


def _read(path):
    if path.endswith(".svm"):
        return load_svmlight_file(path)
    frame = pd.read_csv(path)
    return frame.drop(columns="label"), frame["label"]


def train(path, output, model="SVC", **parameters):
    """Scale, search unless there are ``parameters``, score on held-out rows as ``train`` does, calibrate and save."""
    X, y = _read(path)
    svm = {"SVC": SVC, "SVR": SVR, "LinearSVC": LinearSVC}[model](**parameters)
    scaler = StandardScaler(with_mean=not path.endswith(".svm"))
    search = svm if parameters else GridSearchCV(svm, {"C": [0.1, 1, 10, 100], "gamma": [0.001, 0.01, 0.1]})
    held_out = 5 if len(y) <= 2500 else ShuffleSplit(1, test_size=min(len(y) // 5, 20_000), random_state=0)
    score = cross_val_score(make_pipeline(scaler, search), X, y, cv=held_out).mean()
    if not parameters:
        svm.set_params(**search.fit(scaler.fit_transform(X), y).best_params_)
    final = svm if model == "SVR" else CalibratedClassifierCV(svm, ensemble=False)
    joblib.dump(make_pipeline(scaler, final).fit(X, y), output)
    return score


def predict(model, path, output):
    model, (X, _) = joblib.load(model), _read(path)
    if hasattr(model, "classes_"):
        answers = pd.DataFrame(model.predict_proba(X), columns=model.classes_)
        answers["prediction"] = model.classes_[answers.to_numpy().argmax(axis=1)]
    else:
        answers = pd.DataFrame({"prediction": model.predict(X)})
    answers.to_csv(output, index=False)
