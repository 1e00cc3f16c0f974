import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.tables import read_table

HEADER = "rgb_x,rgb_y,thermal_x,thermal_y\n"
ROWS = "0,0,0.5,0\n600,400,150.5,100\n"
EXPECTED = [[0, 0, 0.5, 0], [600, 400, 150.5, 100]]
VARIANTS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "european": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t").upper(),
    "spaces and decimal commas": lambda text: text.replace(",", "  ").replace(".", ","),
    "title": lambda text: "Site 3, north door\n,,,\n" + text.replace("\n", "\n\n") + ",,,\n",
    "units row": lambda text: text.replace("thermal_y\n", "thermal_y\npx,px,px,px\n"),
    "note with a semicolon": lambda text: text.replace(",100\n", ",100,door; left\n"),
    "quoted note": lambda text: text.replace(",100\n", ',100,"2nd door, left"\n'),
    "comment": lambda text: text + "# measured by hand; 2 of 2\n",
}


@pytest.fixture(scope="module")
def parse(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def parse_text(text, min_column_count=4):
        path.write_bytes(text.encode())
        return read_table(path, min_column_count)

    return parse_text


@pytest.mark.parametrize("header", [HEADER, ""], ids=["header", "no header"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_same_values(parse, variant, header):
    names, table = parse(VARIANTS[variant](header + ROWS))
    assert table.tolist() == EXPECTED
    assert not header or names == header.strip().split(",")


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("10,20,#N/A,#N/A\n" + ROWS, "line 1: '#N/A' is not a number"),
        (HEADER + "10,20,#N/A,#N/A\n" + ROWS, "line 2: '#N/A' is not a number"),
        (HEADER + "#N/A,#N/A,#N/A,#N/A\n" + ROWS, "line 2: '#N/A' is not a number"),
        ("10,n/a,n/a,n/a\n" + ROWS, "line 1: 'n/a' is not a number"),
        ("n/a,n/a,10,20\n" + ROWS, "line 1: 'n/a' is not a number"),
        (ROWS + "#DIV/0!,200,75.5,50\n", "line 3: '#DIV/0!' is not a number"),
        (ROWS + "1,,3,4\n", "line 3: '' is not a number"),
        (ROWS + "1,2,3\n", "line 3: 3 values, but expected 4"),
        (ROWS + '"1,200",2,3,4\n', "line 3: '1,200' is ambiguous"),
        ('1,2,3,4\n"1,200",2,3,4\n', "line 2: '1,200' is ambiguous"),
        ("1,5;2;3;4\n1.200;2;3;4\n", "line 2: '1.200' is ambiguous"),
        ("1,2,3,4,90%\n", "line 1: '90%' is not a number"),
        ("nothing here\n", "has no rows"),
    ],
)
def test_damaged_row_is_reported_with_its_line(parse, text, expected_error):
    with pytest.raises(BadInputError, match=expected_error):
        parse(text)


def test_spacer_column_is_skipped(parse):
    names, table = parse("a,b,,c,d\n1,2,,3,4\n")
    assert (names, table.tolist()) == (list("abcd"), [[1, 2, 3, 4]])


def test_three_decimals_are_read_when_another_cell_confirms_the_mark(parse):
    assert parse("1,200;0,5;3;4\n")[1].tolist() == [[1.2, 0.5, 3, 4]]


def test_empty_file_gives_an_empty_table(parse):
    assert parse("")[1].shape == parse(HEADER)[1].shape == (0, 4)


@given(st.integers(0, 60), st.text(alphabet="0123456789.,;:-\t \"'[]e#%n=\0", max_size=12))
def test_editing_one_row_never_changes_or_drops_the_others(parse, index, insertion):
    lines = [f"{row},2.5,3,4" for row in range(10, 16)]
    row, column = divmod(index, 11)
    lines[row] = lines[row][: column + 1] + insertion + lines[row][column + 1 :]
    try:
        table = parse(HEADER + "\n".join(lines))[1]
    except BadInputError as error:
        assert "table.csv" in str(error) and "\n" not in str(error)
    else:
        expected = [[first, 2.5, 3, 4] for first in range(10, 16) if first != 10 + row]
        assert np.delete(table, row, axis=0).tolist() == expected
