"""The forms that examples may take, and the messages for those that they may not."""

import numpy as np
import pytest
import scipy.sparse as sp

from tests.structured import naive
from widemargin import StructuredSVM
from widemargin._compute.threads import Team
from widemargin._learning.structures.feature_dicts import named_rows
from widemargin.structured import ARC_TEMPLATES, Chain, DependencyTree, MultiLabel


def fit(structure, X, y, sample_weight=None):
    return StructuredSVM(structure).fit(X, y, sample_weight)


def words(text):
    return [{"word": word, "tag": word.upper()} for word in text]


@pytest.mark.parametrize(
    "convert",
    [
        sp.csr_matrix,
        sp.coo_array,
        np.asfortranarray,
        np.ndarray.tolist,
        lambda x: x.astype(np.float32),
        lambda x: sp.csc_array(x) if len(x) % 2 else x.astype(np.int8),
        lambda x: pytest.importorskip("pandas").DataFrame(x),
        lambda x: [dict(zip("abc", row, strict=True)) for row in x],
        lambda x: (dict(zip("abc", row, strict=True)) for row in x),
    ],
)
def test_every_form_of_sequence_gives_the_same_model(convert):
    X, y = naive.sequences()
    X = [np.where(x.round() == 0, 2, x.round()) for x in X]
    plain, other = fit(Chain(), X, y), fit(Chain(), list(map(convert, X)), y)
    np.testing.assert_array_equal(other.coef_, plain.coef_)
    assert other.predict(map(convert, X)) == plain.predict(X)


def test_empty_columns_change_nothing():
    X, y = naive.sequences()
    spread = sp.eye_array(100, format="csr")[[7, 40, 99]]
    plain, wide = fit(Chain(), X, y), fit(Chain(), [x @ spread for x in X], y)
    np.testing.assert_allclose(wide.weights_["features"], plain.weights_["features"] @ spread)
    assert wide.predict([x @ spread for x in X]) == plain.predict(X)


def test_dicts_are_read_as_crfsuite_reads_them():
    items = [
        {"word": "cat", "length": 3, "title": True, "upper": False, "share": -0.5},
        {"next": {"word": "sat", "size": 2.0}, "lists": ["pets", "nouns"], "sets": {"a", "b"}},
        ["word=cat", "title"],
        {},
    ]
    columns = {}
    rows = named_rows({0: items}, columns, learn=True)[0].toarray()
    for row, expected in zip(rows, pytest.importorskip("pycrfsuite").ItemSequence(items).items(), strict=True):
        found = {name: row[column] for name, column in columns.items() if row[column]}
        assert found == {name: value for name, value in expected.items() if value}


def test_unseen_features_are_ignored():
    model = fit(Chain(), [words("ab"), words("ba")], [[0, 1], [1, 0]])
    assert model.feature_names_ == ["word:a", "tag:A", "word:b", "tag:B"]
    assert model.predict([[word | {"new": 1e6} for word in words("ba")]]) == [[1, 0]]
    assert model.predict([words("xyz")]) == model.predict([[{}, {}, {}]])
    assert model.predict([]) == []
    assert naive.is_tree(fit(DependencyTree(), [words("ab")], [[2, 0]]).predict([words("xyzzy")])[0])


@pytest.mark.parametrize("structure", [Chain(), DependencyTree()])
def test_an_example_without_weight_adds_no_labels_or_features(structure):
    X, y = [words("xyz"), words("ab"), words("ba")], [[3, 3, 0], [2, 0], [0, 1]]
    np.testing.assert_array_equal(fit(structure, X, y, [0, 1, 1]).coef_, fit(structure, X[1:], y[1:]).coef_)


def naive_arc_features(sentence, head, dependent):
    def value(term, between):
        place, name = term.split(".")
        if place.startswith("head") and head < 0:
            return "root"
        at = (
            between
            if place == "between"
            else (head if place[0] == "h" else dependent) + int(place.lstrip("headp") or 0)
        )
        return sentence[at][name] if 0 <= at < len(sentence) else "outside"

    side, distance = "root" if head < 0 else head < dependent, abs(head - dependent)
    return {
        (template, side, reach, *(value(term, between) for term in template.split()))
        for template in ARC_TEMPLATES
        for between in (range(min(head, dependent) + 1, max(head, dependent)) if "between" in template else [0])
        for reach in (None, distance if distance <= 5 else "far" if distance <= 10 else "very far")
    }


def test_arc_features_equal_those_spelled_out():
    sentence, heads = words("abacbbacabcca"), [13, 1, 1, 12, 4, 7, 1, 7, 2, 9, 9, 13, 0]
    layout, examples = DependencyTree()._prepare([sentence], [heads], np.ones(1), Team(1))
    rows = sp.csr_array((np.ones(len(examples.indices)), examples.indices, examples.indptr))
    known = set().union(*(naive_arc_features(sentence, head - 1, word) for word, head in enumerate(heads)))
    arcs = [
        naive_arc_features(sentence, head - 1, word) & known if head - 1 != word else set()
        for word, head in np.ndindex(13, 14)
    ]
    assert np.count_nonzero(layout.table) == len(known)
    np.testing.assert_array_equal((rows @ rows.T).toarray(), [[len(a & b) for a in arcs] for b in arcs])


def test_sparse_arc_features_give_the_same_model():
    X, y = naive.trees()
    sparse = [sp.csr_array(x.reshape(-1, 4)) for x in X]
    np.testing.assert_array_equal(fit(DependencyTree(), sparse, y).coef_, fit(DependencyTree(), X, y).coef_)


def test_every_form_of_label_sets_gives_the_same_model():
    X, y = naive.label_sets()
    plain, names = fit(MultiLabel(), X, y), np.array(list("abcd"))
    for other_X, other_y in [(sp.csr_array(X), sp.csr_array(y)), (X.tolist(), y.tolist()), (X, y > 0)]:
        np.testing.assert_array_equal(fit(MultiLabel(), other_X, other_y).coef_, plain.coef_)
    sets = [set(names[row > 0]) for row in y]
    named = fit(MultiLabel(), X, sets)
    assert named.predict(X) == [set(names[row > 0]) for row in plain.predict(X)]
    assert named.score(X, sets) == plain.score(X, y)


def test_many_labels_get_the_tree_of_their_dependences():
    random = np.random.default_rng(0)
    y = np.cumsum(random.random((400, 17)) < 0.1, axis=1) % 2  # each label mostly copies the one before
    pairs = StructuredSVM(MultiLabel(), C=0.01).fit(random.normal(size=(400, 2)), y).weights_["pairs"]
    np.testing.assert_array_equal(np.argwhere(np.triu(pairs)), [[label, label + 1] for label in range(16)])


ROWS = np.ones((2, 3))


@pytest.mark.parametrize(
    ("structure", "x", "output", "message"),
    [
        (Chain(), np.ones((0, 3)), [], r"X\[2\] is an empty sequence"),
        (Chain(), [], [], r"X\[2\] is an empty sequence"),
        (Chain(), [[1, 2, 3], [1, 2]], [0, 1], r"X\[2\] is ragged"),
        (Chain(), np.ones((2, 4)), [0, 1], r"X\[2\] has 4 features, but 3"),
        (Chain(), np.ones(3), [0], r"X\[2\] has shape \(3,\)"),
        (Chain(), ["a", "cat"], [0, 1], r"X\[2\] holds str"),
        (Chain(), words("ab"), [0, 1], r"X\[2\] has named features"),
        (Chain(), ROWS * np.nan, [0, 1], r"X\[2\] has a feature that is nan"),
        (Chain(), sp.csr_array(ROWS * np.inf), [0, 1], r"X\[2\] has a feature that is inf"),
        (Chain(), ROWS, [0], r"X\[2\] has 2 position\(s\) but y\[2\] has 1"),
        (Chain(), ROWS, 1, r"y\[2\] must be a list"),
        (Chain(), ROWS, [0, None], r"y\[2\] has the label None"),
        (Chain(), ROWS, [0, 0.5], r"y\[2\] has the label 0.5"),
        (Chain(), ROWS, [0, [1]], r"y\[2\] has the label \[1\]"),
        (Chain(), ROWS, [0, "1"], r"y\[2\] has the label '1' beside"),
        (DependencyTree(), [], [], r"X\[2\] is an empty sentence"),
        (DependencyTree(), words("a" * 1001), [], r"X\[2\] has 1,001 words"),
        (DependencyTree(), [{"word": "a"}], [0], r"Word 1 of X\[2\] .* 'word', 'tag'"),
        (DependencyTree(), words("abc"), [0, 3, 2], r"y\[2\] is not a tree: word 2 is on a cycle"),
        (DependencyTree(), words("ab"), [0, 2], r"y\[2\] is not a tree: word 2"),
        (DependencyTree(), words("ab"), [0, 0], r"y\[2\] has 2 words whose head is 0"),
        (DependencyTree(), words("ab"), [-1, 0], r"Word 1 of y\[2\] has the head -1"),
        (DependencyTree(), words("ab"), ["2", "0"], r"Word 1 of y\[2\] has the head '2'"),
        (MultiLabel(), [1, 1], [0, 2], r"y\[2\] has the value 2"),
        (MultiLabel(), [1, 1], [0, None], r"y\[2\] has the value None"),
        (MultiLabel(), [1, 1], [1], r"y\[2\] has 1 values"),
        (MultiLabel(), [1, np.nan], [0, 1], "NaN, first at row 2"),
    ],
)
def test_a_bad_example_is_named(structure, x, output, message):
    good = {Chain: ROWS, DependencyTree: words("ab"), MultiLabel: [1, 2]}[type(structure)]
    with pytest.raises(ValueError, match=message):
        fit(structure, [good, good, x], [[0, 1], [0, 1], output], sample_weight=[0, 1, 1])


@pytest.mark.parametrize(
    ("structure", "X", "y", "message"),
    [
        (Chain(), [ROWS], [[0, 1], [0, 1]], "X has 1 examples but y has 2"),
        (Chain(), [ROWS], None, "y must be a list"),
        (Chain(), [words("a"), [{"next": None}]], [[0], [1]], r"position 0 of X\[1\], the feature 'next' is None"),
        (Chain(), [words("a"), ["cat"]], [[0], [1]], r"position 0 of X\[1\], got 'cat'"),
        (Chain(), words("ab"), [0, 1], r"X\[0\] must be a list"),
        (DependencyTree(), [np.ones((2, 2, 1))], [[0, 1]], r"X\[0\] has shape \(2, 2, 1\)"),
        (DependencyTree(["child.tag"]), [words("a")], [[0]], "has the term 'child.tag'"),
        (DependencyTree("head.tag"), [words("a")], [[0]], "list of strings"),
        (MultiLabel(), ROWS, [0, 1], r"y\[0\] is 0"),
        (MultiLabel(), ROWS, [set(), set()], "no labels"),
        (MultiLabel("all"), ROWS, np.ones((2, 23)), "at most 22"),
        (MultiLabel("some"), ROWS, ROWS, "pairs must be"),
    ],
)
def test_bad_data_is_refused(structure, X, y, message):
    with pytest.raises(ValueError, match=message):
        fit(structure, X, y)


@pytest.mark.parametrize(
    ("method", "replacement", "message"),
    [
        ("loss", lambda y_true, y: 1.0, "true output's loss must be 0"),
        ("loss", lambda y_true, y: -float(y != y_true), "loss returned -1.0"),
        ("joint_features", lambda x, y: np.ones(2 + y), "On example 1, .* length 2, as before"),
        ("joint_features", lambda x, y: np.full(6, np.nan), "On example 0, joint_features returned NaN"),
    ],
)
def test_a_faulty_structure_is_refused(method, replacement, message):
    structure = naive.Multiclass(2)
    setattr(structure, method, replacement)
    with pytest.raises(ValueError, match=message):
        fit(structure, ROWS, [0, 1])


def test_a_decoder_that_leaves_out_the_loss_is_caught():
    structure = naive.Multiclass(2)
    structure.loss_augmented_decode = lambda x, y_true, w: structure.decode(x, w)
    X, y = naive.label_sets()
    with pytest.warns(UserWarning, match="loss_augmented_decode missed the best output"):
        fit(structure, X, y[:, 0])


def test_a_decoder_that_disagrees_with_the_features_is_caught():
    structure = naive.Multiclass(2)
    structure.decode = lambda x, w: np.argmax(x @ w.reshape(-1, 2))
    X, y = naive.label_sets()
    with pytest.warns(UserWarning, match="structure's decode missed the best output"):
        fit(structure, X, y[:, 0])
