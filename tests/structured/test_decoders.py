"""Every compiled decoder against brute force, with and without the loss."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from tests.structured.naive import ListedChain, ListedSets, ListedTree, is_tree
from widemargin._compute.threads import Team
from widemargin._learning.structures.chain import ChainLayout
from widemargin._learning.structures.label_sets import LabelSetLayout, _chow_liu_tree
from widemargin._learning.structures.tree import ArrayTreeLayout
from widemargin._solvers.structured.examples import SPARE
from widemargin._solvers.structured.inference import decode_all


class Weighted:
    def __init__(self, layout, w):
        self.weights_ = layout.name_weights(w[:-SPARE])


def check_against_brute_force(layout, twin, x, random, ties):
    w = np.append(random.normal(size=layout.n_weights), np.zeros(SPARE))
    x, w = (x.round(), w.round()) if ties else (x, w)
    twin_w = twin.weights(Weighted(layout, w))
    scores = {y: twin_w @ twin.joint_features(x, y) for y in twin.outputs(x)}
    examples = layout.encode(x[None] if x.ndim == 1 else {0: x}, Team(1))
    assert scores[tuple(decode_all(examples, w, Team(1))[0])] == pytest.approx(max(scores.values()))

    truth = list(scores)[random.integers(len(scores))]
    values = {y: score + twin.loss(truth, y) - scores[truth] for y, score in scores.items()}
    labels, slacks = decode_all(examples._replace(truth=np.array(truth, np.int32)), w, Team(1))
    assert [values[tuple(labels)], slacks[0]] == pytest.approx([max(values.values())] * 2)


@pytest.mark.parametrize(("labels", "length"), [(1, 3), (2, 7), (3, 1), (4, 4), (9, 3), (17, 2), (26, 2), (35, 2)])
def test_viterbi(labels, length):
    random = np.random.default_rng(labels)
    layout = ChainLayout(np.arange(labels), 2, None)
    for trial in range(4):
        check_against_brute_force(layout, ListedChain(labels), random.normal(size=(length, 2)), random, trial == 0)


@pytest.mark.parametrize("length", [1, 2, 3, 4, 5])
def test_best_tree(length):
    random = np.random.default_rng(length)
    for trial in range(20):
        x = random.normal(size=(length, length + 1, 2))
        x[:, 0] *= 1 + trial % 4  # at times, many words would rather hang from the root
        check_against_brute_force(ArrayTreeLayout(2), ListedTree(), x, random, trial % 3 == 0)


def test_long_sentences_give_trees_that_no_change_of_head_improves():
    random = np.random.default_rng(0)
    for scores in random.normal(size=(5, 30, 31)):
        (heads,) = ArrayTreeLayout(1).predict([scores[..., None]], np.ones(1 + SPARE), Team(1))
        assert is_tree(heads)
        for word, head in np.argwhere(scores > scores[range(30), heads][:, None]):
            assert not is_tree([*heads[:word], head, *heads[word + 1 :]])


@pytest.mark.parametrize("weight", [np.nan, np.inf, 0.0])
def test_any_scores_give_a_tree(weight):
    x = np.random.default_rng(0).integers(-1, 2, size=(12, 13, 1))
    assert is_tree(ArrayTreeLayout(1).predict([x], np.full(1 + SPARE, weight), Team(1))[0])


@pytest.mark.parametrize("labels", [1, 2, 5, 8])
@pytest.mark.parametrize("all_pairs", [True, False])
def test_best_label_set(labels, all_pairs):
    random = np.random.default_rng(labels)
    for trial in range(10):
        tree = None if all_pairs else _chow_liu_tree(random.integers(2, size=(30, labels)), np.ones(30))
        layout = LabelSetLayout(np.arange(labels), False, 2, tree)
        interacting = layout.name_weights(np.ones(layout.n_weights))["pairs"] > 0
        assert connected_components(sp.csr_array(interacting))[0] == 1
        check_against_brute_force(layout, ListedSets(interacting), random.normal(size=2), random, trial < 3)
