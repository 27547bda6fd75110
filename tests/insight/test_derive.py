import math
from fractions import Fraction as F

import numpy as np
import pytest
from sklearn.svm import SVC as PeerSVC

from widemargin import derive
from widemargin._cli.main import main

THREE = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
SIX = [[1, 2], [2, 3], [3, 1], [5, 4], [6, 5], [7, 3]], [1, 1, 1, -1, -1, -1]
XOR = [[1, 1], [-1, -1], [1, -1], [-1, 1]], [-1, -1, 1, 1]


def test_three_points_by_elimination():
    worked = derive(*THREE)
    assert (worked.alpha, worked.w, worked.b) == ((F(1, 4), 0, F(1, 4)), (F(1, 2), F(1, 2)), -2)
    assert all(type(value) is F for value in (*worked.alpha, *worked.w, worked.b))
    assert worked.support == (0, 2)
    assert worked.margin == pytest.approx(math.sqrt(8))
    text = " ".join(str(worked).split())
    assert "s = 4 a1^2 + (13/2) a2^2 + 10 a1 a2 - 2 a1 - 2 a2" in text
    assert "(3/2, -1), which is infeasible" in text
    assert "least feasible value is -2/13" in text
    assert "least feasible value is -1/4" in text
    assert "2/||w|| = 2 sqrt(2)" in text


def test_six_points_by_smo():
    worked = derive(*SIX, C=1)
    assert (worked.w, worked.b) == ((F(-4, 7), F(-2, 7)), 3)
    assert "SMO" in str(worked)
    assert "active set" in str(worked)


def test_xor_is_multiplied_out():
    worked = derive(*XOR, kernel="poly")
    assert worked.alpha == (F(1, 8),) * 4
    assert (worked.monomials, worked.w) == (((0, 0), (0, 1), (1, 1), (0,), (1,)), (0, -1, 0, 0, 0))
    assert "f(x) = -x^(1) x^(2)\n" in str(worked)


@pytest.mark.parametrize("coef0", [0, F(3, 2)])
def test_a_polynomials_weights_give_the_kernels_scores(coef0):
    worked = derive(*SIX, C=1, kernel="poly", degree=3, gamma="1/5", coef0=coef0)
    assert all(type(weight) is F for weight in worked.w)
    for x in [(F(1, 3), 7), (-2, 5)]:
        K = [(F(np.dot(x, point)) / 5 + coef0) ** 3 for point in SIX[0]]
        products = [math.prod(x[k] for k in monomial) for monomial in worked.monomials]
        assert np.dot(worked.w, products) == np.dot(np.multiply(worked.alpha, SIX[1]), K) != 0


def assert_kkt(worked, K, y, C):
    assert sum(a * label for a, label in zip(worked.alpha, y, strict=True)) == 0
    for a, label, row in zip(worked.alpha, y, K, strict=True):
        margin = label * (sum(b * other * k for b, other, k in zip(worked.alpha, y, row, strict=True)) + worked.b)
        assert 0 <= a <= C
        assert margin >= 1 or a == C
        assert margin <= 1 or a == 0
    assert "FAILS" not in str(worked)


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_random_and_degenerate_problems_meet_the_conditions_exactly(kernel):
    """So small a grid makes duplicates, contradictions and collinear points common."""
    rng, solved = np.random.default_rng(0), 0
    for _ in range(120):
        count = rng.choice([2, 3, 4, 4, 6, 9, 14])
        X = rng.integers(-2, 3, (count, rng.integers(1, 4)))
        y = [1, -1, *rng.choice([1, -1], count - 2).tolist()]
        C = [math.inf, F(1, 10), 1, 50][rng.integers(4)]
        K = X @ X.T if kernel == "linear" else (X @ X.T + 1) ** 2
        try:
            worked = derive(X, y, C, kernel)
        except ValueError as error:
            assert (C, "cannot be separated" in str(error)) == (math.inf, True)  # noqa: PT017
        else:
            assert_kkt(worked, K.tolist(), y, C)
            solved += 1
    assert solved > 90


def test_long_floats_stay_exact():
    X, y = np.random.default_rng(1).normal(size=(30, 3)), [1, -1] * 15
    points = np.array([[F(str(value)) for value in row] for row in X])
    worked = derive(X, y, C=2)
    assert_kkt(worked, points @ points.T, y, 2)
    assert max(map(len, str(worked).splitlines())) < 130


@pytest.mark.parametrize("problem", [THREE, SIX, XOR])
def test_rbf_gives_the_peers_decimals(problem):
    worked = derive(*problem, C=5, kernel="rbf", gamma=0.2)
    peer = PeerSVC(C=5, gamma=0.2, tol=1e-9).fit(*problem)
    assert type(worked.b) is float
    assert worked.b == pytest.approx(peer.intercept_[0], abs=1e-5)
    assert np.array(worked.alpha)[peer.support_] == pytest.approx(np.abs(peer.dual_coef_[0]), abs=1e-5)


def test_numbers_are_read_as_meant():
    for third, tenth in [(1 / 3, 0.1), ("1/3", "0.1"), (F(1, 3), np.float32(0.1))]:
        assert derive([[third], [tenth]], ["b", "a"]).w == (2 / (F(1, 3) - F(1, 10)),)


def test_labels_stay_text_in_each_format():
    worked = derive(THREE[0], ["$a|b_", "$a|b_", "<i>猫"])
    assert "$a|b_" in str(worked)
    assert "<i>" not in worked.markdown()
    assert "a|b" not in worked.markdown()
    assert worked._repr_markdown_() == worked.markdown()
    assert r"\$a|b\_" in worked.latex()
    assert r"\tfrac{13}{2} \alpha_{2}^2" in worked.latex()
    assert worked.latex(standalone=True).startswith(r"\documentclass")


@pytest.mark.parametrize(
    ("X", "y", "options", "cause"),
    [
        (*XOR, {}, "cannot be separated"),
        (np.zeros((31, 2)), [0, 1] * 15 + [0], {}, "at most 30 points"),
        ([[0], [1], [2]], [0, 1, 2], {}, "two classes"),
        ([[0], [math.nan]], [0, 1], {}, "point 2"),
        ([[0], ["1e999999999"]], [0, 1], {}, "point 2"),
        (*THREE, {"C": 0}, "above 0"),
        (*THREE, {"kernel": "sigmoid"}, "convex"),
        (*THREE, {"gamma": "scale"}, "gamma must be a number"),
    ],
)
def test_bad_input_names_its_cause(X, y, options, cause):
    with pytest.raises(ValueError, match=cause):
        derive(X, y, **options)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain.csv", "x1,x2,y\n3,3,1\n4,3,1\n1,1,-1\n"),
        ("typed.csv", "\ufeffpoint;x1;x2;y\r\nA; 3,0;6/2;+1\r\nB;4;3;+1\r\n\r\nC;1;1;-1\r\n"),
        ("typeset.csv", "x1,x2,y\n3,3,1\n4,3,1\n1,1,\u22121\n"),
        ("indexed.csv", ",x1,x2,y\n0,3,3,1\n1,4,3,1\n2,1,1,-1\n"),
        ("points.svm", "+1 1:3 2:3\n+1 1:4 2:3\n-1 1:1 2:1\n"),
    ],
)
def test_the_command_reads_a_file(name, text, tmp_path, capsys):
    (tmp_path / name).write_text(text, "utf-8")
    assert main(["derive", str(tmp_path / name)]) == 0
    assert capsys.readouterr().out == f"{derive(*THREE)}\n"
    assert main(["derive", str(tmp_path / name), "-C", "1/8", "--format", "latex"]) == 0
    assert capsys.readouterr().out == derive(*THREE, C=F(1, 8)).latex(standalone=True) + "\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n1,a\n,b\n2,b\n", "line 3: a value is missing from the column 'x'"),
        ("y,x\n0,1\n1,2\n1,3\n", "column 'x' of"),
        ("x,y\n1,a\n2o,b\n3,b\n", "line 3: '2o'"),
        ("3,4,1\n4,3,1\n1,1,-1\n", "header"),
    ],
)
def test_the_command_names_a_bad_line(text, cause, tmp_path, capsys):
    (tmp_path / "points.csv").write_text(text)
    assert main(["derive", str(tmp_path / "points.csv")]) == 1
    assert cause in capsys.readouterr().err
