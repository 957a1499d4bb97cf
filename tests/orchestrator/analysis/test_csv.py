import csv
import io
from decimal import Decimal

import pytest

from orchestrator.analysis.report.as_csv import csv_chunks


def written(*values, header="a"):
    return b"".join(csv_chunks([header], [[value] for value in values])).decode()


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "text",
    ["=1+1", "+1", "-1+1", "@SUM(1)", " =1", "\t=1", "\r=1", "a\n=1", "a;=1", 'a;"=1"', "a,=1", "-1\n=1"],
)
def test_no_cell_starts_a_formula_whatever_the_spreadsheet_splits_on(text, delimiter):
    rows = csv.reader(io.StringIO(written(text, header=text), newline=""), delimiter=delimiter)

    assert not [cell for row in rows for cell in row if cell.strip().startswith(tuple("=+-@"))]


def test_numbers_stay_numbers_and_ordinary_text_is_unchanged():
    values = [-6, -0.5, Decimal("-1.25"), "-7", "stopped-late", 'a "b", c', "né", True, None]

    rows = list(csv.reader(io.StringIO(written(*values))))

    expected = ["a", "-6", "-0.5", "-1.25", "-7", "stopped-late", 'a "b", c', "né", "true", ""]
    assert rows == [[cell] for cell in expected]
