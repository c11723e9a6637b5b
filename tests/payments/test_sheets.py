import csv
import io
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from remit.actions.rows import BadRows, Row
from remit.actions.sheets import MAX_SHEET_BYTES, RESULT_COLUMNS, read_sheet, write_results
from remit.wallet.kinds.batch import MAX_ROWS

ADDRESS = "0x" + "22" * 20
TABLE = [
    ["to", "amount", "token", "id", "memo"],
    ["Zoë", "1234.5", "USDC", "007", 'Rent, "March"; a|b'],
    [ADDRESS, "0.125", "ETH", "", ""],
]
ROWS = [
    Row(to="Zoë", amount="1234.5", token="USDC", id="007", memo='Rent, "March"; a|b'),
    Row(to=ADDRESS, amount="0.125", token="ETH"),
]


def saved(table=TABLE, separator=",", end="\n", **options):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=end, **options).writerows(table)
    return text.getvalue()


def rows(text, encoding="utf-8"):
    return [row.model_copy(update={"line": None}) for row in read_sheet(text.encode(encoding)).checked()]


def refusal(data):
    with pytest.raises(BadRows) as caught:
        read_sheet(data if isinstance(data, bytes) else data.encode()).checked()
    return caught.value


def amounts(*cells, separator=","):
    return saved([["to", "amount", "token"], *(["bob", cell, "USDC"] for cell in cells)], separator)


LAYOUTS = {
    "clean": TABLE,
    "header": [[" TO", "Amount ", "Token:", "ID", "\N{NO-BREAK SPACE}Memo"], *TABLE[1:]],
    "order": [row[::-1] for row in TABLE],
    "extra": [[*row, "x", "y"] if at else [*row, "Address", "Notes"] for at, row in enumerate(TABLE)],
    "index": [[str(at or ""), *row] for at, row in enumerate(TABLE)],
    "empty": [[], [""] * 7, *(each for row in TABLE for each in (["", *row, ""], [" "] * 7))],
    "title": [["Payroll; January, 2027"], ["Amount", "1234.625"], [], *TABLE],
    "apostrophes": [TABLE[0], *([f"'{cell}" for cell in row[:4]] + row[4:] for row in TABLE[1:])],
    "spaces": [[f"\N{NO-BREAK SPACE}{cell}\N{ZERO WIDTH SPACE} " for cell in row] for row in TABLE],
    "short": [*TABLE[:2], TABLE[2][:3]],
}


@pytest.mark.parametrize("table", LAYOUTS.values(), ids=LAYOUTS)
def test_a_file_reads_the_same_however_it_is_saved(table):
    for separator in ",;\t|":
        for end, mark, encoding in (
            ("\n", "", "utf-8"),
            ("\r\n", "\ufeff", "utf-8"),
            ("\r\n", "\ufeff", "utf-16-le"),
            ("\r", "\ufeff", "utf-16-be"),
        ):
            assert rows(mark + saved(table, separator, end), encoding) == ROWS
        assert rows(f"sep={separator}\n" + saved(table, separator, quoting=csv.QUOTE_ALL).rstrip()) == ROWS


def test_spaces_around_quoted_cells_are_ignored():
    assert rows('"to" , "amount" , "token"\n"bob" , "5" , "ETH" ') == [Row(to="bob", amount=5, token="ETH")]


def test_lines_are_an_editors_and_a_spreadsheets_row_is_added_where_it_differs():
    sheet = read_sheet(b'Pay\r\n\r\nto,amount,token,memo\r\nbob,1,ETH,"one\r\ntwo"\r\n\r\nal,2,DOGE,\r\n')
    assert [(row.line, row.memo) for row in sheet.rows] == [(4, "one two"), (7, None)]
    with pytest.raises(BadRows, match=r"^line 4: who\nline 7: what \(row 6 in a spreadsheet\)$"):
        sheet.checked([(7, "what"), (4, "who")])


@pytest.mark.parametrize(
    ("amount", "cells"),
    [
        ("1234.5", ["1234.50", "1,234.50", "1.234,50", "1 234,5", "1\u202f234,5", "1'234.5", "1234,500"]),
        ("12.5", ["12,5", "12.5", "012.50", "12.5 USDC", "12,5usdc", "USDC 12.5", "'12.5"]),
        ("1234567", ["1,234,567", "1.234.567", "1 234 567", "12,34,567", "1234567."]),
        ("0.125", ["0.125", "0,125", ".125"]),
        ("0.000025", ["2.5E-05", "2,5e-5"]),
        ("123456789012345678.123456789012345678", ["123456789012345678.123456789012345678"]),
    ],
)
def test_an_amount_with_one_reading_is_read(amount, cells):
    for separator in ",;":
        assert {row.amount for row in rows(amounts(*cells, separator=separator))} == {amount}


@pytest.mark.parametrize(
    ("cause", "cells"),
    [
        ("ambiguous", ["1,000", "12,345", "1.000", "1.500", "1,000 USDC"]),
        ("negative", ["-5", "(5.00)", "5-", "\N{MINUS SIGN}5"]),
        ("zero", ["0", "0,00"]),
        ("formula", ["=A1*2", "+5", "#REF!"]),
        ("currency sign", ["$5", "5 €"]),
        ("exponent", ["1.23457E+11", "1E+03", "1e3", "1.23E-05", "1e-999999999"]),
        ("another unit", ["5 USD", "5 ETH"]),
        ("not a number", ["1,23,4", "1 2", "1.2.3", "1,234 567", "5k", "5%", "NaN", "٥", ".", "9" * 81]),  # noqa: RUF001
        ("missing", [""]),
    ],
)
def test_any_other_amount_is_refused_with_its_cause(cause, cells):
    problems = refusal(amounts(*cells)).problems
    assert [line for line, message in problems if cause in message] == list(range(2, len(cells) + 2))


@pytest.mark.parametrize(
    ("cells", "separator", "amount"),
    [
        (["1.250"], ",", "1.25"),
        (["1.500", "0.5"], ",", "1.5"),
        (["1.250", "0.5"], ";", "1.25"),
        (["1.250"], ";", None),
        (["1.250", "800"], "\t", None),
        (["1.250", "12,5"], ",", None),
        (["1.250", "0.5", "1.000.000"], ",", None),
        (["1,250", "12,5"], ";", None),
        (["1,250", "1,000.50"], ",", None),
    ],
)
def test_the_file_decides_whether_three_decimals_are_read(cells, separator, amount):
    sheet = read_sheet(amounts(*cells, separator=separator).encode())
    assert {row.line: row.amount for row in sheet.rows}.get(2) == amount


def test_other_rows_never_change_what_an_amount_means():
    cells = ["1.250", "1,250", "1.000", "12,5", "0.5", "1.234,5", "1,234.5", "1.000.000", "1,000,000", "7"]
    for cell in cells:
        sheets = [read_sheet(amounts(cell, other, separator=s).encode()) for other in cells for s in ",;"]
        assert len({row.amount for sheet in sheets for row in sheet.rows if row.line == 2}) <= 1


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("to,amount,token,Amount\nbob,1,ETH,2", 1, '2 columns are named "amount"'),
        ("to,amount,token,amount.1\nbob,1,ETH,2", 1, "too like"),
        ("Pay\nto,ammount,token\nbob,1,ETH", 2, 'if "ammount" is meant'),
        ("Recipient;amount;token\nbob;1;ETH", 1, 'if "recipient" is meant'),
        ("to,amount\nbob,1", 1, 'no column is named "token"'),
        ("to,amount,token,chian\nbob,1,ETH,base", 1, 'name it "chain"'),
        ("to,amount,token,Network\nbob,1,ETH,base", 1, 'name it "chain"'),
        ("to,amount,token\nbob,1,000,USDC", 2, "may be 1,000"),
        ("to,token,amount\nbob,USDC,1.234,50", 2, "may be 1.234,50"),
        ("to,token,amount,\nbob,USDC,12,5", 2, "may be 12,5"),
        ("to,token,amount,memo\nbob,USDC,1,500.25", 2, "may be 1,500.25"),
        ("to,token,amount,id\nbob,USDC,1,500\nal,USDC,7", 2, "may be 1,500"),
        ("to,token,amount,note\nbob,USDC,1,000", 2, "may be 1,000"),
        ("to,amount,token,memo\nbob,1,ETH,rent, March", 2, "more cells"),
        ("to,amount,token\nbob,1,ETH\nTotal,1,ETH", 3, "totals"),
        ("id,to,amount,token\na,bob,1,ETH\nGrand total:,,1,ETH", 3, "totals"),
        ("to,amount,token\nbob,1,ETH\n,1,", 3, "totals"),
        ("to,amount,token\nbob,1,ETH\nChecked by Sam", 3, "a note"),
        ("name,to,amount,token\nSam,,,", 2, "no amount"),
        ("to,amount,token\nbob,1,ETH\nTo,Amount,Token", 3, "repeated"),
        ("bob,1,ETH\nto,amount,token\nzed,1,ETH", 1, "above the header"),
        ("to,amount,token\n1.94867E+47,1,ETH", 2, "turned the recipient into"),
        ("to;amount;token;id\nbob;1;ETH;1,23457E+17", 2, "turned the id into"),
        ('to,amount,token,memo\nbob,1,ETH,"rent\nal,2,ETH,food', 2, "not closed"),
        ('to,amount,token,memo\nbob,1,ETH,"rent\nal,2,ETH,food"', 2, "runs on"),
        ("to,amount,token,memo\nbob,1,ETH," + "x" * 281, 2, "memo has more than 280"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_doubtful_line_is_named_and_never_skipped_or_paid(text, line, cause):
    [(found, message)] = refusal(text).problems
    assert found == line
    assert cause in message


def test_a_number_may_stand_beside_the_amount():
    assert rows("to,token,amount,id\nbob,ETH,5,000")[0].amount == "5"
    assert rows("to,token,amount,hours\nbob,ETH,500,160")[0].amount == "500"
    assert rows("to,token,amount,memo\nbob,ETH,5.0,101")[0].memo == "101"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b",,\r\n \r\n", "empty"),
        (b"to,amount,token\n,,\n", "no rows"),
        (b"bob,1,ETH\n", "no line is a header"),
        (b"PK\x03\x04\x14\x00", ".xlsx"),
        (saved().encode("cp1252"), "not UTF-8"),
        (amounts("1").encode("utf-16-le"), "not text in UTF-8"),
        (b" " * (MAX_SHEET_BYTES + 1), "8 MiB"),
        (amounts(*["1"] * (MAX_ROWS + 1)).encode(), "more than 5000 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(data, cause):
    [(line, message)] = refusal(data).problems
    assert line is None
    assert cause in message


def test_the_largest_batch_is_read():
    assert len(read_sheet(amounts(*["1"] * MAX_ROWS).encode()).checked()) == MAX_ROWS


def test_every_problem_is_kept_and_the_first_are_worded_safely():
    text = "to,amount,token\nbob,1,ETH\n" + ",\x1b[2J,ETH\n" * 15
    assert [row.to for row in read_sheet(text.encode()).rows] == ["bob"]
    error = refusal(text)
    lines = error.message.splitlines()
    assert (error.code, len(error.problems), len(lines)) == ("bad_rows", 30, 21)
    assert (lines[0], lines[-1]) == ("line 3: the recipient is missing", "and 10 more")
    assert "\x1b" not in error.message


def test_a_row_holds_an_exact_amount_as_plain_text():
    for amount in ("01000.0", 1000, Decimal("1E+3")):
        assert Row(to="bob", amount=amount, token="ETH").amount == "1000"
    for wrong in ({"amount": 1.5}, {"amount": True}, {"amount": "1,000"}, {"to": " "}, {"note": "x"}):
        with pytest.raises(ValidationError):
            Row(**{"to": "bob", "amount": "1", "token": "ETH"} | wrong)


def test_results_run_no_formula():
    result = {"line": 2, "to": "bob", "memo": "=1+1", "status": "failed", "detail": "@x\n-y", "id": None}
    [read] = csv.DictReader(io.StringIO(write_results([result])))
    filled = {"line": "2", "to": "bob", "memo": "'=1+1", "status": "failed", "detail": "'@x\\n-y"}
    assert read == dict.fromkeys(RESULT_COLUMNS, "") | filled
    with pytest.raises(ValueError, match="no column 'fee'"):
        write_results([{"fee": "1"}])


TEXT = st.text("a1 '\",;|=-@\n\x1bé", max_size=6)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 20_000), TEXT, TEXT), min_size=1, max_size=3))
def test_results_read_back_as_the_same_rows(cases):
    written = [
        Row(to="bob", amount=Decimal(units) / 1000, token="ETH", id=name, memo=memo)
        for units, name, memo in cases
    ]
    results = [row.model_dump() | {"address": ADDRESS, "network_fee": "0.1 ETH"} for row in written]
    assert rows(write_results(results)) == written
