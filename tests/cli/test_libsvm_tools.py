"""Our svm-train, svm-predict and svm-scale, beside LIBSVM's own where those are installed."""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import load_svmlight_file

import widemargin as wm
from tests.files.samples import blobs, write_svmlight

X, LABELS, QUANTITY = blobs(classes=4, count=80)
SIGNS = np.where(LABELS > 5, -1, 1)
needs_libsvm = pytest.mark.skipif(not shutil.which("svm-train"), reason="LIBSVM's tools are not installed")


def libsvm(*arguments):
    return subprocess.run(list(map(str, arguments)), capture_output=True, text=True, check=True).stdout


def write(name, y, flags=""):
    if "-t 4" not in flags:
        return write_svmlight(Path(name), X, y)
    serials = np.random.default_rng(0).permutation(len(X))
    return write_svmlight(Path(name), np.column_stack([serials + 1, X @ X[serials.argsort()].T]), y, first=0)


def numbers(name):
    return np.array([line.split() for line in Path(name).read_text().splitlines() if "labels" not in line], float)


def header(name):
    lines = Path(name).read_text().split("SV\n")[0].splitlines()
    return [line if line.startswith(("svm_type", "kernel", "label", "nr_class")) else line.split()[0] for line in lines]


@needs_libsvm
@pytest.mark.parametrize(
    ("flags", "y"),
    [
        ("-s 0 -w7 3 -c 2", LABELS),
        ("-s 0 -t 0 -w-1 0.5 -h 0", SIGNS),
        ("-s 0 -b 1", LABELS),
        ("-s 0 -b 1", LABELS % 2),
        ("-s 0 -t 4", LABELS),
        ("-s 1 -n 0.37 -t 1 -d 2 -r 1", LABELS),
        ("-s 2 -n 0.2 -g 0.1", SIGNS),
        ("-s 3 -p 0.2 -t 3 -g 0.02 -r -1e-1", QUANTITY),
        ("-s 3 -b 1", QUANTITY),
        ("-s 4 -n 0.3 -c 3 -m 10", QUANTITY),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_models_cross_both_ways(flags, y, command):
    write("train", y, flags)
    test = (
        "train" if "-t 4" in flags else write_svmlight(Path("test"), np.column_stack([X[::-1] + 0.1, X[:, 0] / 9]), y)
    )
    libsvm("svm-train", *flags.split(), "-e", 1e-6, "train", "theirs")
    command("svm-train", *flags.split(), "-e", 1e-6, "train", "ours")
    assert header("ours") == header("theirs")
    asked = ["-b", int("-b 1" in flags)]
    for model in ("ours", "theirs"):
        printed = libsvm("svm-predict", *asked, test, model, f"{model}.libsvm")
        assert command("svm-predict", *asked, test, model, f"{model}.out").out == printed
        # LIBSVM stops coupling the pairs' probabilities early.
        np.testing.assert_allclose(numbers(f"{model}.out"), numbers(f"{model}.libsvm"), atol=3e-3 if asked[1] else 1e-9)
        libsvm("svm-predict", test, model, f"{model}.plain")
    np.testing.assert_allclose(numbers("ours.plain"), numbers("theirs.plain"), atol=1e-4)


@needs_libsvm
@pytest.mark.parametrize("y", [LABELS, SIGNS, LABELS % 2])
def test_loaded_classifiers_follow_scikit_learn(y, command):
    libsvm("svm-train", "-e", 1e-6, "-b", 1, "-g", 0.3, write("train", y), "model")
    loaded, peer = wm.load("model"), svm.SVC(gamma=0.3, tol=1e-6).fit(X, y)
    assert loaded.classes_.tolist() == peer.classes_.tolist()
    np.testing.assert_allclose(loaded.decision_function(X), peer.decision_function(X), atol=1e-4)
    libsvm("svm-predict", "-b", 1, "train", "model", "out")
    order = np.array(Path("out").read_text().split("\n")[0].split()[1:], int).argsort()
    np.testing.assert_allclose(loaded.predict_proba(X), numbers("out")[:, 1:][:, order], atol=3e-3)


@needs_libsvm
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (wm.SVC(probability=True), SIGNS),
        (wm.NuSVC(), LABELS),
        (wm.OneClassSVM(), SIGNS),
        (wm.SVR(kernel="poly"), QUANTITY),
        (wm.NuSVR(kernel="linear"), QUANTITY),
    ],
    ids=lambda value: type(value).__name__,
)
def test_libsvm_reads_exports(model, y, command):
    wm.save(model.fit(X, y), "model.wm")
    command("export", "model.wm", "--to", "libsvm")
    libsvm("svm-predict", "-b", int(hasattr(model, "predict_proba")), write("test", y), "model.libsvm", "out")
    np.testing.assert_allclose(numbers("out")[:, 0], model.predict(X), atol=1e-9)
    np.testing.assert_allclose(wm.load("model.libsvm").predict(X), model.predict(X), atol=1e-9)


@needs_libsvm
@pytest.mark.parametrize("flags", ["", "-l 0 -u 2", "-y -1 1"])
def test_scaling_matches_libsvm(flags, command):
    def same(ours, theirs):
        (A, a), (B, b) = (load_svmlight_file(io_of(text), n_features=6) for text in (ours, theirs))
        np.testing.assert_allclose(
            np.column_stack([A.toarray(), a]), np.column_stack([B.toarray(), b]), rtol=5e-6, atol=1e-12
        )  # LIBSVM writes 6 digits

    def io_of(text):
        Path("scaled").write_text(text)
        return "scaled"

    wide = np.column_stack([np.abs(X[:, 0]), np.full(len(X), 3.0), X[:, 1:], X[:, 0] + 50])
    train, test = write_svmlight(Path("train"), wide, QUANTITY), write_svmlight(Path("test"), wide * 1.5, QUANTITY)
    ours = command("svm-scale", *flags.split(), "-s", "ours", train).out
    same(ours, libsvm("svm-scale", *flags.split(), "-s", "theirs", train))
    same(command("svm-scale", "-r", "theirs", test).out, libsvm("svm-scale", "-r", "ours", test))


@pytest.mark.skipif(not shutil.which("svm-grid"), reason="LIBSVM's grid script is not installed")
def test_the_grid_script_drives_our_svm_train(command):
    program = Path(sysconfig.get_path("scripts")) / "widemargin-svm-train"
    expected = float(command("svm-train", "-c", 2, "-g", 0.25, "-v", 5, write("train", SIGNS)).out.split()[-1][:-1])
    grid = ["-log2c", "1,1,1", "-log2g", "-2,-2,1", "-gnuplot", "null", "-out", "null", "-svmtrain", program]
    assert libsvm(sys.executable, shutil.which("svm-grid"), *grid, "train").endswith(f"2.0 0.25 {expected}\n")


def test_cross_validation_lines(command, tmp_path):
    left_out = [svm.SVC(gamma=0.25).fit(np.delete(X, i, 0), np.delete(SIGNS, i)).predict(X[[i]])[0] for i in range(80)]
    out = command("svm-train", "-q", "-v", 1000, write("train", SIGNS)).out
    assert out == f"Cross Validation Accuracy = {100 * np.mean(left_out == SIGNS):g}%\n"
    out = command("svm-train", "-s", 3, "-v", 3, write("train", QUANTITY)).out
    lines = r"Cross Validation Mean squared error = [\d.]+\nCross Validation Squared correlation coefficient = 0\.\d+\n"
    assert re.fullmatch(lines, out)
    assert [file.name for file in tmp_path.iterdir()] == ["train"]


@pytest.mark.parametrize("kernel", [0, 2])
def test_timestamps_and_a_huge_index_survive(kernel, command):
    Path("train").write_text("".join(f"{n // 3} 2147483646:{1_700_000_000 + n}\n" for n in range(6)))
    command("svm-train", "-t", kernel, "-g", 0.5, "train")
    assert "(6/6)" in command("svm-predict", "train", "train.model", "out").out
    assert command("svm-scale", "train").out.startswith("0 2147483646:-1\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("svm-train -g abc train out", "invalid float value: 'abc'"),
        ("svm-train -c 0 train out", "'C' parameter"),
        ("svm-train -wx 2 train out", "an integer label"),
        ("svm-train -v 1 train", "at least 2 folds"),
        ("svm-train -t 4 train out", "line 1: with a precomputed kernel"),
        ("svm-train quantities out", "line 1: the label .* is not an integer"),
        ("svm-train train train", "also an input"),
        ("svm-predict -b 1 train model out", "does not support probability"),
        ("svm-predict train cut out", "cut short"),
        ("svm-predict train short out", "support vectors, but total_sv"),
        ("svm-scale -l 1 -u 0 train", "lower below the upper"),
        ("svm-scale -r train train", "not a range file"),
    ],
)
def test_errors(arguments, message, command):
    command("svm-train", write("train", LABELS), "model")
    write("quantities", QUANTITY)
    Path("cut").write_text(Path("model").read_text()[:-3])
    Path("short").write_text("".join(Path("model").read_text().splitlines(keepends=True)[:-1]))
    assert re.search(message, command(*arguments.split(), fails=True).err)
    assert not Path("out").exists()
