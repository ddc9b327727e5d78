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
        ("0,5 0,1\n0,3 0,2\n", ["0,3", "0,2"]),
        ("Jan 1, 2024\t8\nJan 2, 2024\t9\n", ["Jan 2, 2024", "9"]),
        ("a,\tb,\tc\nd,\te,\tf\n", ["d", "e", "f"]),
        ("0.5 0.1\n-0.3\t0.2\n0.1\t0.2\n0.3\xa00.4\n", ["0.3", "0.4"]),
        ('18.0   8\t"chevy, x"\n15.0   6\t"buick, y"\n', ["15.0", "6", "buick, y"]),
        ('text\tn\n"one\ntwo"\t1\n', ["one\ntwo", "1"]),
        ("code,n\n" + '"f() {\n\tx;\n\ty;\n}",1\n' * 60, ["f() {\n\tx;\n\ty;\n}", "1"]),
        ('text\tn\n"a ""b"" c"\t1\n', ['a "b" c', "1"]),
        ('"text" "n"\n"a \\"b\\" c" 1\n', ['a "b" c', "1"]),
        ('text\tn\n"so" he said\t1\n"no"\t2\n', ['"no"', "2"]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_marks_inside_cells_do_not_divide_them(text, last):
    assert cells(text)[-1] == last


@pytest.mark.parametrize(
    "lines",
    [
        ["true label", "cat", "dog", "cat"],
        ["Unit price", "1.5", "NA", "2"],
        ["text", "The film was good", '"Slow, but I liked it"', "Great cast; poor script", "Dull"],
        ["Hello, how are you today", "The film was very good", "Not for me", "Dull"],
    ],
)
def test_a_mark_in_few_lines_leaves_one_column(lines):
    assert cells("\n".join(lines)) == [[line.strip('"')] for line in lines]


def test_long_lines_and_cells():
    rows = [[f"{row}.{column:030}" for column in range(784)] for row in range(12)]
    assert cells("# test images\n" + "\n".join(map(",".join, rows))) == rows
    assert cells(f"text\tn\n{'word ' * 30_000}\t1\n")[1] == [" ".join(["word"] * 30_000), "1"]


@pytest.mark.parametrize("delimiter", ["\t", " "])
def test_two_stray_quotes_lose_no_rows(delimiter):
    rows = [["word", "n"], ['"so', "1"], ["far", "2"], ['good"', "3"]]
    assert cells("\n".join(map(delimiter.join, rows))) == rows


def test_a_stray_quote_below_quoted_names_is_refused():
    with pytest.raises(InputError, match="line 3: stray quotes"):
        cells('"text"\t"label"\n"good"\t"pos"\n"a 12" pizza"\t"pos"\n')


def test_the_remedy_for_tabs_works_as_it_is_printed():
    with pytest.raises(InputError, match=r"sep=\\t or sep=;") as refusal:
        cells("a;b\tc\nd;e\tf\n")
    assert cells(str(refusal.value).split()[-3] + "\na;b\tc\nd;e\tf\n") == [["a;b", "c"], ["d;e", "f"]]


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
