"""A table as people save it gives the same features as a clean one, or a message that names the cause."""

import csv
import datetime
import unicodedata

import numpy as np
import polars as pl
import pytest

from tests.files.samples import PINNED, orders, rows_of, text_of
from widemargin import TableModel, read_table
from widemargin._files.tables import cells, reading, records, workbooks
from widemargin._files.tables.table import from_frame

ROWS = rows_of(orders())
CLEAN = text_of(ROWS)


def changed(change, *names):
    """The rows, with ``change`` applied to the filled cells of these columns."""
    wanted = [name in names for name in ROWS[0]]
    return [ROWS[0]] + [[change(c) if c and use else c for c, use in zip(row, wanted, strict=True)] for row in ROWS[1:]]


def dates_as(form):
    return text_of(changed(lambda cell: datetime.date.fromisoformat(cell).strftime(form), "placed"))


def missing_as(word):
    return text_of([[cell or word for cell in row] for row in ROWS])


def grouped(cell):
    return f"{float(cell):,}"


VARIANTS = {
    "tabs": text_of(ROWS, "\t"),
    "decimal commas": text_of(changed(lambda cell: cell.replace(".", ","), "weight", "price"), ";"),
    "thousands commas": text_of(changed(grouped, "weight")),
    "thousands points": text_of(changed(lambda c: grouped(c).translate({44: 46, 46: 44}), "weight", "price"), ";"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": CLEAN.replace("\n", "\n\n   \n,,,,,,\n"),
    "title": "Orders by size,,,,,,\nTarget,size\n\n" + CLEAN,
    "title with a quotation mark": '"Orders" of 2023\n' + CLEAN,
    "title like svmlight": "Exported 12:30\n" + CLEAN,
    "separator line": "sep=;\n" + text_of(ROWS, ";"),
    "spaces": text_of(ROWS, quoting=csv.QUOTE_ALL).replace('","', ' ", " '),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "NA": missing_as("NA"),
    "question mark": missing_as("?"),
    "header case": text_of([[name.upper().replace("_", " ") for name in ROWS[0]], *ROWS[1:]]),
    "category case": CLEAN.replace("Lyon", "LYON", 3).replace("large", "Large", 2),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "day first": dates_as("%d/%m/%Y"),
    "month first": dates_as("%m/%d/%y"),
    "month names": dates_as("%B %d, %Y"),
    "short month names": dates_as("%d-%b-%Y"),
    "Chinese dates": dates_as("%Y年%m月%d日"),
    "midnight": dates_as("%Y-%m-%dT02:00:00+02:00"),
}


@pytest.fixture(scope="module")
def model():
    return TableModel("size", **PINNED).fit(orders())


def saved(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "orders.csv").write_bytes(text.encode(encoding))
    return path


def assert_same_model(table, model):
    other = TableModel("size", **PINNED).fit(table)
    assert [column.kind for column in other.columns_] == ["number", "category", "date", "text", "number"]
    assert other.classes_.tolist() == model.classes_.tolist()
    np.testing.assert_allclose(other.estimator_.support_vectors_, model.estimator_.support_vectors_, atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(table), model.predict_proba(orders()), atol=1e-9)


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_give_the_same_model(name, model, tmp_path):
    assert_same_model(saved(tmp_path, VARIANTS[name]), model)


def test_other_formats_give_the_same_model(model, tmp_path):
    assert_same_model(read_table(saved(tmp_path, CLEAN, "gb18030"), encoding="gb18030"), model)
    orders().write_parquet(tmp_path / "orders.parquet")
    assert_same_model(tmp_path / "orders.parquet", model)
    with pytest.importorskip("xlsxwriter").Workbook(tmp_path / "orders.XLSX") as book:
        book.add_worksheet("About").write_row(0, 0, ["Exported by", "the shop"])
        (sheet := book.add_worksheet("Orders")).write(0, 1, "Orders of 2023")
        orders().write_excel(book, sheet, position="B3")
    assert_same_model(tmp_path / "orders.XLSX", model)


@pytest.mark.parametrize("corner", [(1_048_575, 16_383), (2000, 16_383)])
def test_a_sheet_past_the_limit_is_refused(corner, tmp_path):
    with pytest.importorskip("xlsxwriter").Workbook(path := tmp_path / "orders.xlsx") as book:
        orders().write_excel(book, sheet := book.add_worksheet("Orders"))
        sheet.write(*corner, "stray")
    with pytest.raises(ValueError, match="sheet 'Orders' spans over 20,000,000 cells"):
        read_table(path)


def test_a_workbook_past_the_limit_is_refused(tmp_path, monkeypatch):
    pytest.importorskip("xlsxwriter")
    orders().write_excel(path := tmp_path / "orders.xlsx", position="C200")
    assert read_table(path).lines[0] == 201
    monkeypatch.setattr(workbooks, "_MOST_BYTES", 2 * path.stat().st_size)
    with pytest.raises(ValueError, match="unzips to"):
        read_table(path)


def test_pandas_gives_the_same_model(model):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(orders().to_dict(as_series=False)).astype({"city": "category", "weight": "Float64"})
    assert_same_model(frame, model)
    assert_same_model(frame.assign(placed=pd.to_datetime(frame["placed"], utc=True)), model)


def test_rows_as_dicts_give_the_same_model(model):
    assert_same_model(rows := orders().to_dicts(), model)
    np.testing.assert_allclose(model.transform(rows[5]), model.transform(orders()[5]))
    with pytest.raises(TypeError, match="one row"):
        model.predict(orders().to_dict(as_series=False))


def replaced(line, column, text):
    rows = [list(row) for row in ROWS]
    rows[line - 1][ROWS[0].index(column)] = text
    return text_of(rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (replaced(9, "weight", "about 12"), "line 9: 'about 12' in column 'weight' is not a finite number"),
        ("Title\n\n" + replaced(9, "weight", "inf"), "line 11: 'inf' in column 'weight'"),
        (replaced(4, "weight", "12,5"), "line 4: '12,5' in column 'weight'"),
        (replaced(4, "weight", "12 lb"), "line 4: '12 lb' in column 'weight'"),
        (replaced(7, "placed", "2023-02-30"), "line 7: '2023-02-30' in column 'placed' is not a date"),
        (replaced(2, "note", "two\nlines") + "1,2\n", "line 63 has 2 cell"),
        (CLEAN + ",".join("123456789") + "\n", "line 62 has 9 cell"),
        (CLEAN + '1,2,"Lyon,4\n', "line 62: a quotation mark"),
        (CLEAN + "Total,90000,,,,9000,\n", "line 62: 'Total' .* totals"),
        (CLEAN.replace("price", "weight"), "line 1: more than one column is called 'weight'"),
        (CLEAN.replace("size", "sizes"), "no column 'size' .* Did you mean 'sizes'"),
        (dates_as("03/%m/%Y"), "line 2: .* --date-order"),
        (text_of(changed(lambda cell: "1,234", "weight", "price")), "line 2: '1,234' .* --decimal"),
        (text_of(ROWS[:1]), "has no rows of data"),
        ("", "has no rows of data"),
    ],
    ids=lambda value: value[-30:],
)
def test_faults_are_named_with_their_line(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        TableModel("size", **PINNED).fit(saved(tmp_path, text))


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16", "utf-16-le"])
def test_an_encoding_is_never_guessed(encoding, tmp_path):
    with pytest.raises(ValueError, match=r"line \d+: .* --encoding"):
        read_table(saved(tmp_path, CLEAN, encoding))


def test_bad_bytes_far_down_have_their_line(tmp_path):
    with pytest.raises(ValueError, match="line 302: this is not text"):
        read_table(saved(tmp_path, "a,b\n" + "1,2\n" * 300 + "3,é\n", "cp1252"))


def test_batches_are_bounded_and_remember_the_spelling(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_BATCH_CHARACTERS", 100)
    path = saved(tmp_path, "n;day\n1,5;31/01/2024\n" + "1,500;01/02/2024\n" * 50)
    batches = list(reading.read_batches(path, ["day"]))
    assert max(map(len, batches)) < 10
    assert np.concatenate([batch.lines for batch in batches]).tolist() == list(range(2, 53))
    assert {value for batch in batches for value in cells.numbers(batch, "n").values} == {1.5}
    assert {value for batch in batches for value in cells.dates(batch, "day").values} == {19753, 19754}


def test_ambiguity_is_settled_by_an_option(tmp_path):
    path = saved(tmp_path, "n;day\n1.500;01/02/2024\n")
    with pytest.raises(ValueError, match="--decimal"):
        cells.numbers(read_table(path), "n")
    table = read_table(path, decimal="comma", date_order="month-first")
    assert (cells.numbers(table, "n").values[0], cells.dates(table, "day").values[0]) == (1500, 19724)


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["\u22121.5", "(2.5)", "3.5-", "\uff14\uff12", "1e3", "+.5"], [-1.5, -2.5, -3.5, 42, 1000, 0.5]),
        (["$1,200.50", "-$3", "$-4", "5"], [1200.5, -3, -4, 5]),
        (["1\u00a0234,5 €", "0,125 €", "#DIV/0!"], [1234.5, 0.125, np.nan]),
        (["12%", "7.5 %"], [12, 7.5]),
    ],
)
def test_numbers_as_people_write_them(texts, values):
    parsed = cells.numbers(from_frame(pl.DataFrame({"n": texts})), "n")
    np.testing.assert_array_equal(parsed.values, values)
    assert not parsed.bad.any()


@pytest.mark.parametrize(
    "write", [lambda day: str(np.datetime64(day).astype(int) + 25569), lambda day: day.replace("-", "")]
)
def test_numbers_are_dates_where_the_name_or_the_model_says_so(write, model, tmp_path):
    text = text_of(changed(write, "placed"))
    np.testing.assert_allclose(model.transform(saved(tmp_path, text)), model.transform(orders()))
    named = TableModel("size", **PINNED).fit(saved(tmp_path, text.replace("placed", "order date")))
    assert named.columns_[2].treatment == model.columns_[2].treatment


def test_times_of_day():
    texts = ["2024-03-01 18:00", "1 Mar 2024 6:00 PM", "Fri, March 1st, 2024 18:00:00", "2024-03-01T13:00:00.000-05:00"]
    assert cells.dates(from_frame(pl.DataFrame({"at": texts})), "at").values.tolist() == [19783.75] * 4
