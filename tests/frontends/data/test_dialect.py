"""A table's lines are divided as they were joined, or it is refused with both ways to divide it."""

import csv
import io
import random
from contextlib import suppress

import pytest

from frontends.data.source import MIB, source_of
from frontends.data.table import read_table
from frontends.errors import InputError


def cells(text, header=True):
    table = read_table(source_of("a.csv", text.encode(), MIB), header=header)
    return [list(table.names or ()), *(row for _, row in table.rows())]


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
        ("query\tn\nSELECT 1;\t0\nSELECT 2;\t1\n", ["SELECT 2;", "1"]),
        ("text\tn\nhello,\t1\n", ["hello,", "1"]),
        ("a,b\t\nc,d\t\ne,f\t\n", ["e", "f"]),
        ('price\n1,5\n""\n2,5\nNA\n3,5\n', ["3,5"]),
        ('n\ttext\n1\t"a ""b"""\n2\t"Steps:\n\tfirst"\n', ["2", "Steps:\n\tfirst"]),
        ('text\n"a ""b"""\nc\nd\n"one\ntwo"\n', ["one\ntwo"]),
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
        ["Unit price", "1 200,5", "3 400,25"],
        ["breed", "golden retriever", "border collie", "golden retriever"],
        ["label", "class 1", "class 2", "class 1"],
        ["Total sales", "1 200 000", "3 400 000"],
        ['"Total sales"', "1 200", "3 400"],
        ["text", "The film was good", '"Slow, but I liked it"', "Great cast; poor script", "Dull"],
        ["Hello, how are you today", "The film was very good", "Not for me", "Dull"],
    ],
)
def test_a_mark_in_few_lines_leaves_one_column(lines):
    assert cells("\n".join(lines)) == [[line.strip('"')] for line in lines]


@pytest.mark.parametrize("count", [3, 100])
@pytest.mark.parametrize(
    ("above", "delimiter", "names", "row"),
    [
        ("Sensor log\n\n", "\t", ["time", "temp C"], ["2024-01-01 10:00", "14.17"]),
        ("Sensor log\n\n", ",", ["time", "temp C"], ["2024-01-01 10:00", "14.17"]),
        ("Sales, 2024\n\n", ";", ["day", "price, EUR"], ["x1", "32,93"]),
        ("# exported\n", ",", ["id", "y", "tags"], ["1", "0", "a;b"]),
        ("Films\n", ",", ["id", "y", "genres"], ["1", "0", "Drama|War"]),
        ("# note\n" * 5, ",", ["x", "y"], ["1", "2"]),
        ("", ",", ["id", "postal code", "age", "income"], ["0", "114 10", "20", "20.58"]),
        ("", "\t", ["name", "phone number"], ["Jo", "555 1200"]),
        ("Staff list\n", ",", ["full name", "city"], ["Jane Doe", "Paris"]),
        ("Staff list\n", "\t", ["full name", "city"], ["Jane Doe", "Paris"]),
        ("Mushrooms\n", " ", ["cap", "odor"], ["x", "p"]),
        ("", " ", ["tags", "y"], ["a;b", "1"]),
        ("", " ", ["x", "y"], ["148", "466"]),
        ("Sales, 2024\n", "\t", ["unit price", "day"], ["9.5", "Jan 14, 2024"]),
        ("Sensor log\n", ",", ["time", "temp C"], ["2024-01-01 10:00", "14.17"]),
        ("# from the shop, in euros\n# final\n", ",", ["day", "price"], ["Monday", "9.5"]),
    ],
)
def test_titles_and_marks_inside_a_column_do_not_change_the_delimiter(above, delimiter, names, row, count):
    rows = [names, *[row] * count]
    assert cells(above + "\n".join(map(delimiter.join, rows))) == rows


def test_uneven_rows_are_not_divided_at_their_decimal_commas():
    assert cells("id;value\n" + "1;0,5\n1;0,5\n1;0,5;\n" * 30) == [["id", "value"], *[["1", "0,5"]] * 90]
    with pytest.raises(InputError, match="3 cells"):
        cells("id;value\n" + "1;0,5\n1;0,5\n1;0,5;new\n" * 30)


def test_a_short_uneven_table_is_not_divided_at_a_mark_inside_a_column():
    assert cells("n,tags\n90,x|y,\n26,z|w,\n") == [["n", "tags"], ["90", "x|y"], ["26", "z|w"]]
    with pytest.raises(InputError, match="line 4: 3 cells"):
        cells("n,tags\n90,x|y\n26,z|w\n31,x|y,new\n")


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("Readings, raw\n0,5;1,5\n2,5;3,5\n4,5;5,5\n", ["4,5", "5,5"]),
        ("Sensor log\n" + "2024-01-01 10:00,7.36\n" * 9, ["2024-01-01 10:00", "7.36"]),
        ("#my run of today\n1.5 2.5\n3.5 4.5\n5.5 6.5\n#end\n", ["5.5", "6.5"]),
        ("Results\n1.5 2.5\n3.5 4.5\nnan nan\n", ["nan", "nan"]),
        ("1,A|B\n2,A|B|C\n3,C|D\n", ["3", "C|D"]),
        ("hi; there,1\nyo; you,0\nok then,1\n", ["ok then", "1"]),
    ],
)
def test_rows_without_a_header(text, last):
    assert cells(text, header=False)[-1] == last


@pytest.mark.parametrize(("row", "odd"), [("red big", "blue"), ("good, but slow\tpos", "no label, sorry")])
def test_a_short_row_near_the_top_is_named(row, odd):
    with pytest.raises(InputError, match="line 3: 1 cell"):
        cells("\n".join([row, row, odd, *[row] * 10]))


def test_a_title_with_a_stray_quote_does_not_make_one_column():
    with pytest.raises(InputError, match="line 1: stray quotes"):
        cells('"Best" sales data\na,b\n' + "1,2\n" * 30)


def test_long_lines_and_cells():
    rows = [[f"{row}.{column:030}" for column in range(784)] for row in range(12)]
    assert cells("# test images\n" + "\n".join(map(",".join, rows))) == rows
    assert cells(f"text\tn\n{'word ' * 30_000}\t1\n")[1] == [" ".join(["word"] * 30_000), "1"]


@pytest.mark.parametrize("delimiter", ["\t", " "])
def test_two_stray_quotes_lose_no_rows(delimiter):
    rows = [["word", "n"], ['"so', "1"], ["far", "2"], ['good"', "3"]]
    assert cells("\n".join(map(delimiter.join, rows))) == rows


@pytest.mark.parametrize(
    ("names", "row", "odd", "says"),
    [
        ("a;b;k", "1,5;2,5;0", "1,5;2,5;0;check", "4 cells"),
        ("k;a", "0;14,17", "Source: the office, 2024", "1 cell"),
        ("a\tb\tk", "1,5\t2,5\t0", "1,5\t2,5", "2 cells"),
        ("text\tlabel", "well, yes\t1", "well, no", "1 cell"),
        ("1,5;2,5", "1,5;2,5", "1,5;2,5;check", "3 cells"),
        ("full name,age", "Jane Doe,30", "Jane Doe,30,check", "3 cells"),
        ("date time,value", "2024-01-01 10:00,1.5", "2024-01-01 10:59", "1 cell"),
        ("time,value", "2024-01-01 10:00,1.5", "2024-01-01 10:59", "1 cell"),
        ("text\tlabel", '"a \\"b\\""\t1', '"a 12" pizza"\t1', "stray quotes"),
        ('"text"\t"label"', "good\tpos", '"a 12" pizza\tpos', "stray quotes"),
        ("text\tlabel", '"good"\t"pos"', '"a 12" pizza"\t"pos"', "stray quotes"),
    ],
)
def test_one_odd_row_is_named_and_changes_no_other(names, row, odd, says):
    with pytest.raises(InputError, match=f"line 62: {says}"):
        cells("\n".join([names, *[row] * 60, odd]))


@pytest.mark.parametrize("text", ['text , n\n"good film" , 1\n', 'text,n\n"say \\"hi\\" now",1\n'])
def test_a_stray_quote_between_commas_is_not_left_to_spaces(text):
    with pytest.raises(InputError, match="line 2: stray quotes"):
        cells(text)


def test_one_column_with_quotes_on_two_lines_is_ambiguous():
    text = 'text\n"I loved it\nGood\nOnly 15"\nBad\n'
    with pytest.raises(InputError, match="line 2: a quote could be a stray one"):
        cells(text)
    assert cells(f"sep=,\n{text}") == [["text"], ["I loved it\nGood\nOnly 15"], ["Bad"]]
    assert len(cells(text.replace('"', "", 1))) == 5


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
