import gzip
import hashlib
import io
import random
import tracemalloc

import numpy as np
import pytest

from frontends.data.features import TableOptions
from frontends.data.reader import read_dataset
from frontends.data.source import MIB, read_source
from frontends.data.table import read_table
from frontends.errors import InputError

CLEAN = "a,b,c\n1.5,-2,1200.25\n0.25,3,4\n7,8.125,9\n"
ROWS = [[1.5, -2, 1200.25], [0.25, 3, 4], [7, 8.125, 9]]
BODY = CLEAN.partition("\n")[2]
PEOPLE = "id,age,city,height,risk\n1,30,Paris,1.8,low\n2,41,Köln,1.65,high\n3,52,Paris,1.7,low\n"


@pytest.fixture
def read(tmp_path):
    def read(text, size=3, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_dataset(str(path), (1, size), TableOptions(**options))

    return read


def with_delimiter(delimiter, mark="."):
    return CLEAN.translate(str.maketrans({",": delimiter, ".": mark}))


FORMS = {
    "clean": CLEAN,
    **{
        f"split at {d!r}": with_delimiter(d) for d in (";", "\t", "|", " ", "   ", ", ", " ; ", " \t ", " | ")
    },
    **{f"decimal commas and {d!r}": with_delimiter(d, ",") for d in (";", "\t", " ", "; ")},
    **{encoding: f"Café\n{CLEAN}".encode(encoding) for encoding in ("utf-16", "utf-32", "utf-8-sig")},
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n") + "\x1a",
    "cr": CLEAN.replace("\n", "\r").strip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n,,\n \n"),
    "title": "Sensor readings; March\nexported by the lab\n\n" + CLEAN,
    "padded title": "Readings,,\nRows:,3,\n,,\n" + CLEAN,
    "year above the names": "2024,,\n" + CLEAN,
    "title and year above the names": "Readings,2024,\nRows,3,\n" + CLEAN,
    "title as wide as the table": "Readings, March, lab\n\n" + CLEAN,
    "title with a number": "Rows,3,in all\n2024\n\n" + CLEAN,
    "markdown": "|a|b|c|\n|---|:---:|---|\n"
    + "".join(f"| {r} |\n" for r in with_delimiter(" | ").splitlines()[1:]),
    "title above spaces": "Readings of the lab today\n" + with_delimiter(" "),
    "excel's delimiter line": "sep=;\n" + with_delimiter(";"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters below the header": "a,b,c\n" + BODY.replace("\n", ",\n"),
    "margin": "".join(f",,{line}\n" for line in CLEAN.splitlines()),
    "quotes": "".join('"' + line.replace(",", '","') + '" \n' for line in CLEAN.splitlines()),
    "quoted decimal commas": 'a,b,c\n"1,5",-2,"1200,25"\n"0,25",3,4\n7,"8,125",9\n',
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "thousands points": with_delimiter(";", ",").replace("1200", "1.200"),
    "typography": with_delimiter(";", ",").replace("1200", "1\u202f200").replace("-", "\u2212"),
    "exponents": CLEAN.replace("0.25,", "+2.5E-01,"),
    "numpy": "# " + CLEAN,
    "numpy with spaces": "# " + with_delimiter(" "),
    "comments": "# made today\n" + CLEAN + "# the end\n",
    "pandas index": ",a,b,c\n" + "".join(f"{i},{line}\n" for i, line in enumerate(BODY.splitlines())),
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_gives_the_same_rows(read, text):
    dataset = read(text)
    assert dataset.rows.tolist() == ROWS
    assert dataset.names == ("a", "b", "c")


@pytest.mark.parametrize("text", [BODY, "Readings\n" + BODY, "# x y z w\n" + BODY.replace(",", " ")])
def test_no_header(read, text):
    dataset = read(text)
    assert (dataset.rows.tolist(), dataset.names) == (ROWS, None)


@pytest.mark.parametrize("text", ["x\n1,5\n2\n3,25\n", "1.5\n2\n3.25", "top speed\n1.5\n2\n3.25\n"])
def test_one_column(read, text):
    assert read(text, 1).rows.tolist() == [[1.5], [2], [3.25]]


def test_no_header_tells_a_title_from_the_name_of_one_column(read):
    assert read("Readings\n1,5\n3,4\n", 2, header=False).rows.tolist() == [[1, 5], [3, 4]]


@pytest.mark.parametrize("delimiter", [";", "\t", "|"])
def test_decimal_commas_beside_text_and_without_a_header(read, delimiter):
    text = "25,81;x;a;b\n-7,2;x;a;b\n".replace(";", delimiter)
    assert read(text, 1, columns=["0"]).rows.tolist() == [[25.81], [-7.2]]


def test_one_row(read):
    assert read("1,2,3").rows.tolist() == read("a;b;c\n1;2;3").rows.tolist() == [[1, 2, 3]]


def test_truth_values(read):
    assert read("a,b\nTrue,0.5\nFALSE,1\n", 2).rows.tolist() == [[1, 0.5], [0, 1]]


def test_the_flags_settle_a_doubtful_header(read):
    text = "0,1,2\n" + BODY
    with pytest.raises(InputError, match="--header or --no-header"):
        read(text)
    assert read(text, header=True).rows.tolist() == ROWS
    assert read(text, header=False).rows.tolist() == [[0, 1, 2], *ROWS]


@pytest.mark.parametrize("text", [CLEAN, BODY])
def test_names_replace_or_supply_the_header(read, text):
    dataset = read(text, 2, names=["x", "y", "z"], label=["y"])
    assert (dataset.names, dataset.rows[0].tolist()) == (("x", "z"), [1.5, 1200.25])


def test_columns_are_chosen_and_ordered(read):
    dataset = read(PEOPLE, 2, columns=["Height,1"])
    assert dataset.rows.tolist() == [[1.8, 30], [1.65, 41], [1.7, 52]]
    assert dataset.notes[1:] == ("inputs: 0 = height, 1 = age", "left out: id, city, risk")
    assert dataset.sha256 == hashlib.sha256(PEOPLE.encode()).hexdigest()


def test_categories_become_one_hot_in_place(read):
    text = PEOPLE + "4,60,Ko\u0308ln,2,low\n"
    dataset = read(text, 4, ignore=["id"], label=["risk"], categorical=["city"])
    assert dataset.names == ("age", "city=Köln", "city=Paris", "height")
    assert dataset.rows.tolist() == [[30, 0, 1, 1.8], [41, 1, 0, 1.65], [52, 0, 1, 1.7], [60, 1, 0, 2]]
    assert dataset.one_hot == (1, 2)


def test_numeric_categories_are_ordered_by_size(read):
    assert read("n\n10\n9\n-1\n", categorical=["n"]).names == ("n=-1", "n=9", "n=10")


def test_a_stray_quote_between_tabs_loses_no_row(read):
    assert read('text\tx\n"so\t1\nfar\t2\nso good"\t3\n', 1, ignore=["text"]).rows.tolist() == [[1], [2], [3]]


def test_lines_are_counted_through_quoted_breaks(read):
    with pytest.raises(InputError, match="line 5, column 'x'"):
        read('text,x\n"two\nlines",1\nb,2\nc,?\n', 1, ignore=["text"])


@pytest.mark.parametrize(
    ("text", "options", "says"),
    [
        (CLEAN + "1,,3\n", {}, "line 5, column 'b': '' is a missing value"),
        (CLEAN + "1,NaN,3\n", {}, "line 5, column 'b': 'NaN' is a missing value"),
        (CLEAN + "1,2,1e999\n", {}, "line 5, column 'c': '1e999' is not finite"),
        (CLEAN + "1_0,2,3\n", {}, "line 5, column 'a': '1_0' is not a number"),
        (CLEAN + "1,2\n", {}, "line 5: 2 cells"),
        (CLEAN + "1,2,3,4\n", {}, "line 5: 4 cells"),
        (CLEAN + '1,"2,3\n4,5,6\n', {}, "line 5: stray quotes"),
        (CLEAN + CLEAN, {}, "line 5, column 'a': 'a'"),
        ("1,2\n" + BODY, {}, "line 1: 2 cells"),
        ("1\n" + BODY, {}, "line 1: 1 cell"),
        ("a\tb\tc\n1\t\t2\n3\t\t4\n", {}, "line 2, column 'b': '' is a missing value"),
        ("400,410,420,kind\n" + "1,5,2,x\n" * 4, {"label": ["3"]}, "'kind' does not occur below"),
        ("a,b\n" + BODY, {}, "line 1: 2 cells above rows of 3"),
        ("a,b\n" + BODY, {"header": True}, "line 1: 2 cells"),
        ("1,oops,3\n" + BODY, {}, "'oops' stands above numbers"),
        ("?,?,?\n" + BODY, {}, "line 1, column 0: '\\?' is a missing value"),
        ("a,b,c\nm,kg,s\n" + BODY, {}, "lines 1 and 2 both have words above numbers, such as 'm'"),
        ("a;b;c\n1,200;3;4\n", {}, "'1,200' could be 1200 or 1.2"),
        ("a\tb\tc\n1.200\t3\t4\n", {}, "'1.200' could be 1.2 or 1200"),
        ("a;b;c\n1,5;3;4\n2.5;3;4\n", {}, "'2.5' does not fit the decimal comma of '1,5' on line 2"),
        ("n,a,b,c\nx,1,2,3\ny,1,2,3\nTotal,2,4,6\n", {"ignore": ["n"]}, "line 4: 'Total'"),
        ("a,b,c\n", {}, "no rows"),
        ("", {}, "empty"),
        (" \n\n", {}, "blank"),
        (bytes(range(256)), {}, "not text"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "damaged gzip"),
        ("version https://git-lfs.github.com/spec/v1\n", {}, "git lfs pull"),
        (b"PAR1\x15\x04", {}, "damaged"),
        ("1," * (3 * MIB), {}, "limit"),
        (PEOPLE, {}, r"gives 5 inputs \(id, age, city, height, risk\) but the model has 3"),
        (PEOPLE, {"ignore": ["id,risk"]}, "line 2, column 'city': 'Paris' is not a number"),
        (PEOPLE, {"columns": ["age,city"]}, "--categorical"),
        (PEOPLE, {"label": ["rsik"]}, "did you mean 'risk'"),
        (PEOPLE, {"ignore": ["3-5"]}, "from 0 to 4"),
        (PEOPLE, {"columns": ["age,height,risk"], "label": ["risk"]}, "withholds"),
        (PEOPLE, {"columns": ["age,age,id"]}, "twice"),
        (PEOPLE, {"categorical": ["risk"], "label": ["risk"]}, "not an input"),
        (
            PEOPLE + "4,9,,2,low\n",
            {"categorical": ["city"]},
            "line 5, column 'city': the category is missing",
        ),
        (PEOPLE, {"names": ["a"]}, "1 name but"),
        ("a,a,b,c\n1,2,3,5\n", {"ignore": ["a"]}, "name at 0, 1"),
        (BODY, {"ignore": ["a"]}, "no names are known"),
    ],
    ids=lambda value: repr(value[-30:]) if isinstance(value, str | bytes) else "",
)
def test_refusals(read, text, options, says):
    with pytest.raises(InputError, match=says):
        read(text, **options)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_limit_on_size_holds_after_unpacking(tmp_path, pack):
    (tmp_path / "big").write_bytes(pack(b"0" * (MIB + 1)))
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_source(tmp_path / "big", MIB)


def test_cells_are_not_all_kept_as_text(read):
    rows = np.random.default_rng(0).integers(256, size=(3000, 50))
    text = io.BytesIO()
    np.savetxt(text, rows, fmt="%d", delimiter=",")
    tracemalloc.start()
    try:
        dataset = read(text.getvalue(), 50)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert np.array_equal(dataset.rows, rows)
    assert peak < 4 * dataset.rows.nbytes


def test_a_mutated_table_is_read_or_refused(read):
    rng = random.Random(0)
    texts = [text for text in FORMS.values() if isinstance(text, str)]
    refused = 0
    for _ in range(1500):
        mutant = list(rng.choice(texts))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(mutant) + 1)
            mutant[at : at + rng.choice([0, 1, 1, 30])] = rng.choices(',;|\t "\n#.e-1a:', k=rng.randint(0, 2))
        try:
            rows = read("".join(mutant), header=rng.choice([None, None, True, False])).rows
            assert len(rows) > 0
            assert np.isfinite(rows).all()
        except InputError:
            refused += 1
    assert 0 < refused < 1500


@pytest.mark.parametrize(
    ("name", "rows", "width", "first_name"),
    [
        ("paper/iris.csv", 150, 5, "sepal_length"),
        ("paper/penbased.csv", 10992, 17, "At1"),
        ("paper/german_categorical.csv", 1000, 22, "checking_status"),
        ("tabular/adult-test.csv", 16281, 15, None),
        ("tabular/bank.csv", 4521, 17, "age"),
        ("tabular/german.csv", 1000, 21, None),
        ("sentiment/imdb_labelled.txt", 1000, 2, None),
        ("intent/banking77-test.csv", 3080, 2, "text"),
        ("timeseries/daily-min-temperatures.csv", 3650, 2, "Date"),
    ],
)
def test_public_tables(shared, name, rows, width, first_name):
    table = read_table(read_source(shared / "data" / "blackbox" / name, 16 * MIB))
    assert (sum(1 for _ in table.rows()), table.width) == (rows, width)
    assert (table.names and table.names[0]) == first_name
