import json
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import widemargin as wm
from tests.files import fuzzing
from tests.files.make_fixtures import FIXTURES, answers
from tests.files.samples import PINNED, blobs, orders
from widemargin._files.streams import replacing

X, LABELS, QUANTITY = blobs()
NAMES = np.array(["a", "b", "猫"], object)[np.arange(60) % 3]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.wm"


def assert_same(loaded, model, rows):
    assert type(loaded) is type(model)
    assert vars(loaded).keys() == vars(model).keys()
    for method in ("predict", "decision_function", "predict_proba"):
        if hasattr(model, method) and hasattr(getattr(model, "estimator_", model), method):
            np.testing.assert_equal(getattr(loaded, method)(rows), getattr(model, method)(rows))


@pytest.mark.parametrize(
    ("model", "rows", "y"),
    [
        (wm.SVC(probability=True, class_weight={"a": 2}, random_state=np.random.RandomState(0)), X, NAMES),
        (wm.NuSVC(kernel="poly", multi_class="ovr"), sp.csr_matrix(X), LABELS),
        (wm.SVC(kernel="precomputed", warm_start=True), X @ X.T, LABELS > 5),
        (wm.SVR(kernel="linear", C=np.float32(2), max_time=np.inf), X, QUANTITY),
        (wm.SVR(epsilon=100), X, QUANTITY),
        (wm.NuSVR(), X, QUANTITY),
        (wm.OneClassSVM(), X, None),
        (wm.LinearSVC(intercept_scaling=np.inf, warm_start=True), X, NAMES),
        (wm.LinearSVR(fit_intercept=False), X, QUANTITY),
        (wm.PegasosClassifier(random_state=0), X, LABELS),
        (wm.SVCCV(Cs=np.array([1.0, 4.0]), gammas=(0.1, "scale"), probability=True), X, NAMES),
    ],
    ids=lambda value: type(value).__name__,
)
def test_estimators_come_back_the_same(model, rows, y, path):
    wm.save(model.fit(rows, y), path)
    assert_same(loaded := wm.load(path), model, rows)
    assert repr(loaded).split(" at 0x")[0] == repr(model).split(" at 0x")[0]
    np.testing.assert_equal(loaded.fit(rows, y).predict(rows), model.fit(rows, y).predict(rows))


def test_every_estimator_can_be_saved(path):
    from widemargin._files.models.encoding import _HOMES

    assert {name for name in wm.__all__ if name[0].isupper()} <= set(_HOMES)
    for _, model, rows in fuzzing.other_cases():
        wm.save(model, path)
        assert_same(wm.load(path), model, rows)


def test_a_table_model_makes_the_same_bytes_and_holds_no_dropped_column(path):
    frame = orders().with_columns(secret=np.array([f"swordfish{n % 3}" for n in range(60)]))
    wm.save(model := wm.TableModel("size", drop=["secret"], gamma=0.2).fit(frame), path)
    content = path.read_bytes()
    assert_same(wm.load(path), model, orders())
    assert not any("swordfish".encode(encoding) in content for encoding in ("ascii", "utf-32-le"))
    wm.save(model.fit(frame), path)
    assert path.read_bytes() == content


def test_code_is_supplied_again(path):
    def shared_letters(some, others):
        return np.array([[len(set(a) & set(b)) for b in others] for a in some], float)

    words = ["cat", "cart", "dog", "dodge"]
    wm.save(model := wm.SVC(kernel=shared_letters).fit(words, [0, 0, 1, 1]), path)
    with pytest.raises(ValueError, match=r"load\(path, kernel=\.\.\.\)"):
        wm.load(path)
    assert_same(wm.load(path, kernel=shared_letters), model, ["tact", "god"])


def test_a_structure_is_supplied_again(path):
    class Sign:
        def joint_features(self, x, y):
            return x * y

        def loss(self, y_true, y):
            return float(y != y_true)

        def decode(self, x, w):
            return 1 if w @ x > 0 else -1

        def loss_augmented_decode(self, x, y_true, w):
            return y_true if 2 * y_true * (w @ x) > 1 else -y_true

    wm.save(model := wm.StructuredSVM(Sign()).fit(X, np.where(X[:, 0] > 0, 1, -1)), path)
    with pytest.raises(ValueError, match="structure="):
        wm.load(path)
    assert_same(wm.load(path, structure=Sign()), model, X)


def test_a_splitter_is_not_replaced_silently(path):
    wm.save(model := wm.SVRCV(Cs=[1], gammas=[1], cv=KFold(3)).fit(X, QUANTITY), path)
    assert_same(loaded := wm.load(path), model, X)
    with pytest.raises(ValueError, match="KFold, not saved"):
        loaded.fit(X, QUANTITY)


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("*/*.wm")), ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_files_of_every_format_still_load(file):
    expected = json.loads(file.with_name("answers.json").read_text())[file.stem]
    np.testing.assert_allclose(answers(file.stem, wm.load(file)), expected, atol=1e-6)


def test_a_failed_save_leaves_the_old_file(path):
    path.write_text("old")
    path.chmod(0o600)
    with pytest.raises(NotFittedError):
        wm.save(wm.SVC(), path)
    with pytest.raises(TypeError, match="use TableModel"):
        wm.save(make_pipeline(wm.SVC()).fit(X, LABELS), path)
    with pytest.raises(ZeroDivisionError), replacing(path) as file:
        file.write(b"half" * (1 // 0))
    assert ([*path.parent.iterdir()], path.read_text()) == ([path], "old")
    wm.save(wm.SVC().fit(X, LABELS), path)
    assert path.stat().st_mode & 0o777 == 0o600


def edited(path, old, new):
    members = fuzzing.members_of(path)
    assert old.encode() in members["model.json"]
    fuzzing.write_members(path, members | {"model.json": members["model.json"].replace(old.encode(), new.encode(), 1)})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "has format 2.* Upgrade"),
        ('"SVC"', '"os.system"', "unknown kind of thing, 'os.system'"),
        ('"n_features_in_": 4', '"n_features_in_": 5', "support vectors do not fit"),
        ('"_pairwise": true', '"_pairwise": "yes"', "pairs do not fit"),
        ('"_pairwise"', '"predict"', "'predict' is not a fitted attribute"),
        ('"<f8"', '"|O"', "an array has the type"),
        ('"degree": 3}', '"degree": 10000000000}', "kernel's parameters"),
        ('"degree": 3}', '"degree": 1000000000000000000000}', "Kernel.degree cannot be"),
        ('"n_jobs": null', '"n_jobs": []', "parameters do not fit"),
        ('"model": ', '"model": ' + "[" * 100_000, "damaged"),
    ],
    ids=lambda value: value[:30],
)
def test_edited_files_are_refused(old, new, message, path):
    wm.save(wm.SVC().fit(X, LABELS), path)
    edited(path, old, new)
    with pytest.raises(ValueError, match=message):
        wm.load(path)


def test_other_files_are_refused(path):
    wm.save(model := wm.TableModel("size", **PINNED).fit(orders()), path)
    whole = path.read_bytes()
    flipped = whole.replace(model.estimator_.intercept_.tobytes(), bytes(24))
    for content in (b"", whole[:-30], flipped, pickle.dumps(model), b"a,b\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"model\.wm is (damaged|not a widemargin or LIBSVM model)"):
            wm.load(path)


def test_a_file_cannot_inflate(path):
    fuzzing.write_members(path, {"model.json": b" " * 20_000_000}, compression=zipfile.ZIP_DEFLATED)
    tracemalloc.start()
    with pytest.raises(ValueError, match="is compressed"):
        wm.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000
    repeats = {"format": 1, "model": [{"array": [0, "<f8", [1000]]}] * 100}
    fuzzing.write_members(path, {"model.json": json.dumps(repeats), "arrays/0": bytes(8000)})
    with pytest.raises(ValueError, match="larger than the file"):
        wm.load(path)


def test_damaged_files_are_refused_or_still_run(tmp_path):
    assert fuzzing.fuzz(fuzzing.kernel_cases(tmp_path), tmp_path, rounds=100) > 300


@pytest.mark.parametrize("estimator", [wm.SVC, wm.SVR, wm.LinearSVC, wm.LinearSVR])
def test_a_large_warm_started_model_is_saved_and_grows_on(estimator, path):
    rows = np.random.default_rng(0).standard_normal((3100, 4))
    y = (rows[:, 0] + rows[:, 1] ** 2 > 1).astype(int)
    model = estimator(warm_start=True, **({} if "Linear" in estimator.__name__ else {"gamma": 0.3}))
    wm.save(model.fit(rows[:3000], y[:3000]), path)
    loaded = wm.load(path)
    assert np.array_equal(loaded.predict(rows), model.predict(rows))
    assert loaded.fit(rows, y).score(rows, y) == pytest.approx(model.fit(rows, y).score(rows, y), abs=0.01)
