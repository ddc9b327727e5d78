"""A table's lines are divided as they were joined, or it is refused with both ways to divide it."""

import csv
import io
import random
from contextlib import suppress

import pytest

from frontends.data.source import MIB, source_of
from frontends.data.table import read_table
from frontends.errors import InputError


def cells(text):
    table = read_table(source_of("a.csv", text.encode(), MIB), header=True)
    return [list(table.names), *(row for _, row in table.rows())]


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("name;city\nDoe, Jane, Dr;Rome\nRoe, Jim, Dr;Oslo\n", ["Roe, Jim, Dr", "Oslo"]),
        ("a;b\n1,5;2,5\n3,5;4,5\n", ["3,5", "4,5"]),
        ("tags,n\nx|y,1\nx|z,2\n", ["x|z", "2"]),
        ("text\tn\nwell, yes; no\t1\nno, no; no\t2\n", ["no, no; no", "2"]),
        ("price\n1,5\n2,25\n", ["2,25"]),
        ('text\tn\n"a ""b"" c"\t1\n', ['a "b" c', "1"]),
        ('"text" "n"\n"a \\"b\\" c" 1\n', ['a "b" c', "1"]),
        ('text\tn\n"so" he said\t1\n"no"\t2\n', ['"no"', "2"]),
    ],
)
def test_marks_inside_cells_do_not_divide_them(text, last):
    assert cells(text)[-1] == last


def test_two_delimiters_that_fit_are_refused_until_one_is_named():
    text = "a,b;c\nd,e;f\ng,h;i\n"
    with pytest.raises(InputError, match=r"could be divided at semicolons or at commas.*sep=;"):
        cells(text)
    assert cells(f"sep=;\n{text}") == [["a,b", "c"], ["d,e", "f"], ["g,h", "i"]]
    assert cells(f"sep=,\n{text}") == [["a", "b;c"], ["d", "e;f"], ["g", "h;i"]]


def test_what_the_csv_module_writes_is_read_or_refused():
    draw, read = random.Random(0), 0
    kinds = [
        ["1", "25", "300"],
        ["1.5", "0.25"],
        ["1,5", "0,25"],
        ["Rome", "New York", ""],
        ["Doe, Jane", "Roe, Jim"],
        ["x|y", "x", "a; b"],
        ['5" disk', "it's", "fine"],
    ]
    for _ in range(300):
        columns = [kinds[0], *draw.choices(kinds, k=draw.randint(1, 5))]
        rows = [[f"c{place}" for place in range(len(columns))]]
        rows += [list(map(draw.choice, columns)) for _ in range(draw.choice([2, 5, 40]))]
        quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(text := io.StringIO(), delimiter=draw.choice(",;\t|"), quoting=quoting).writerows(rows)
        with suppress(InputError):
            assert cells(text.getvalue()) == rows
            read += 1
    assert read > 290
