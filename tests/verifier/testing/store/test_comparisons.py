"""Cases are the same when their samples are."""

from tests.suites import TABLE, fair, people, write_table


def compared(desk, before, after, answers=(fair, fair)):
    for rows, answer in zip((before, after), answers, strict=True):
        write_table("train.csv", rows)
        desk.run("correctness", "", answer)
    return desk.verify("runs compare --json").json["runs"][0]["cases"]


def test_a_row_that_is_removed_leaves_the_others_in_common(desk, store):
    desk.store, rows = store, people(100)
    women = sum(row["sex"] == "female" and row["outcome"] == "good" for row in rows[1:])
    found = compared(desk, rows, rows[1:], (lambda row: fair(row) if row["sex"] == "male" else "bad", fair))
    assert found == {"shared": 99, "fixed": women, "broken": 0, "still_failing": 0}


def test_neither_order_nor_the_spelling_of_numbers_counts(desk):
    rows = people(50)
    turned = [dict(reversed(row.items())) for row in reversed(rows)]
    assert compared(desk, rows, [*turned, turned[0] | {"age": 30.5}])["shared"] == 50


def test_equal_rows_are_paired_once_and_by_their_labels(desk):
    rows = people(40)
    wrong = rows[0] | {"outcome": "bad" if rows[0]["outcome"] == "good" else "good"}
    found = compared(desk, [wrong, wrong, *rows], [*rows, wrong])
    assert found == {"shared": 41, "fixed": 0, "broken": 0, "still_failing": 1}


def test_data_that_is_read_in_another_way_is_a_difference(desk):
    for subject in (TABLE, TABLE + 'categorical = ["age"]'):
        desk.run("correctness", "cases = 5", subject=subject)
    assert desk.verify("runs compare").out.endswith("collections 1 and 2 differ in data settings\n")
