import contextlib
import io

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from widemargin._files.libsvm import data


def parse(text):
    return data.gather(data.read_blocks(io.StringIO(text), "rows"), 1)


def naive(text):
    """The obvious twin of the scanner: each row's label, or None, and its features."""
    rows = []
    for line in text.split("\n"):
        tokens = [token for token in line.split("#")[0].replace("\t", " ").split(" ") if token]
        [float(token[4:]) for token in tokens if token.startswith("qid:")]
        if tokens := [token for token in tokens if not token.startswith("qid:")]:
            label = None if ":" in tokens[0] else float(tokens.pop(0))
            pairs = [token.split(":") for token in tokens]
            row = {int(index): float(value) for index, value in pairs if index.isdigit() and int(index) < 2**31 - 1}
            if len(row) < len(pairs) or not np.isfinite([label or 0, *row.values()]).all():
                raise ValueError(line)
            rows.append((label, row))
    return rows


def as_lists(rows):
    X, labels = rows.features, [None if np.isnan(label) else label for label in rows.labels]
    spans = map(slice, X.indptr[:-1], X.indptr[1:])
    return list(zip(labels, (dict(zip(X.indices[s], X.data[s], strict=True)) for s in spans), strict=True))


@pytest.mark.parametrize("zero_based", [True, False])
def test_matches_scikit_learn_across_blocks(zero_based, tmp_path, monkeypatch):
    monkeypatch.setattr(data, "_BLOCK", 1000)
    X, path = sp.random_array((200, 30), density=0.2, rng=0, format="csr"), tmp_path / "rows"
    dump_svmlight_file(X, np.arange(200) / 7, str(path), zero_based=zero_based, comment="made up", query_id=range(200))
    (expected, y), rows = load_svmlight_file(path, zero_based=True), data.read_labelled(path)
    assert (rows.features != expected).nnz == 0
    np.testing.assert_array_equal(rows.labels, y)
    assert rows.lines.tolist() == list(range(5, 205))


def test_untidy_files(tmp_path):
    (path := tmp_path / "rows").write_bytes(b"\xef\xbb\xbf+1 3:2.5\t 1:-1E2 # caf\xe9\r\n\r\n  -1\r2 qid:4 0:.5")
    rows = data.read_labelled(path)
    assert as_lists(rows) == [(1, {1: -100, 3: 2.5}), (-1, {}), (2, {0: 0.5})]
    assert (rows.features.indices.tolist(), rows.lines.tolist()) == ([1, 3, 0], [1, 3, 4])


def test_numbers_are_rounded_correctly():
    random = np.random.default_rng(0)
    values = (random.normal(size=3000) * 10.0 ** random.integers(-80, 80, 3000)).tolist()
    texts = [format(value, form) for value in values for form in ("", ".6g", ".16g", ".18e", ".30f")]
    texts += ["9007199254740993", "9007199254740993.000000001", "4.9e-324", "1e-999", "0e999", "1.7976931348623157e308"]
    rows = parse("".join(f"{text} 1:{text}\n" for text in texts))
    assert rows.labels.tolist() == rows.features.data.tolist() == list(map(float, texts))


def test_written_rows_read_back_exactly():
    X = sp.random_array((50, 8), density=0.3, rng=0, format="csr") * 1e-7
    X.data[::3] = 1_700_000_000_123
    rows = parse(b"".join(data.format_rows(np.arange(50.0)[:, None], X)).decode())
    assert (rows.features != X).nnz == 0
    assert rows.labels.tolist() == list(range(50))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:nan", "'nan' is not a finite number"),
        ("1 2:1e999", "'1e999' is too large"),
        ("1 2:", "'' is not a finite number"),
        ("1 2:1,5", "'1,5' is not a finite number"),
        ("1 2 3", "'2' is neither"),
        ("yes 1:1", "'yes' is neither"),
        ("1,3 1:1", "several labels"),
        ("1 -2:1", "index is not a whole number"),
        ("1 99999999999999999999999:1", "beyond the largest"),
        ("1 2:1 1:1 2:5", "index 2 comes twice"),
        ("2:1", "no number before the features"),
    ],
)
def test_faults_are_named_with_their_line(line, message, tmp_path):
    (path := tmp_path / "rows").write_text(f"# comment\n1 1:1\n{line}\n")
    with pytest.raises(ValueError, match=f"rows, line 3: .*{message}"):
        data.read_labelled(path)


PIECES = [
    " ",
    " 1:",
    " 2:",
    " 30:",
    "\n",
    "\n1 ",
    "\t",
    "#",
    "qid:",
    "0",
    "7",
    "2147483647",
    ".",
    "e",
    "-",
    "+",
    ":",
    "q",
]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_read_as_the_naive_twin_reads_it_or_refused(text):
    expected = None
    with contextlib.suppress(ValueError):
        expected = naive(text)
    if expected is None:
        with pytest.raises(ValueError, match=r"rows, line \d+: "):
            parse(text)
    else:
        assert as_lists(parse(text)) == expected
