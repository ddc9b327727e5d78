"""Text is UTF-8, or what a byte-order mark or the user says. Nothing else is guessed."""

import codecs
import json
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest

import verifier
from frontends.data.reader import table_source
from frontends.data.source import MIB, read_source
from frontends.errors import InputError
from tests.models import random_model

PEOPLE = "пол,доход,итог\n" + "".join(f"{'жм'[i % 2]},{i},{('да', 'нет')[i % 3 > 0]}\n" for i in range(12))
SUBJECT = '[subject]\ntype = "{}"\ndata = "a.csv"\ntest_data = "a.csv"\n'


def text_of(content, encoding=None):
    Path("a.csv").write_bytes(content)
    return "".join(table_source("a.csv", encoding).lines(MIB))


@pytest.mark.parametrize("encoding", ["cp1251", "KOI8-R", "shift_jis", "utf-16-le", "utf-16-be"])
def test_an_encoding_is_named_and_never_guessed(desk, encoding):
    with pytest.raises(InputError, match=r"a\.csv, line 1 is not text in UTF-8; .* --encoding"):
        text_of(PEOPLE.encode(encoding))
    assert text_of(PEOPLE.encode(encoding), encoding) == PEOPLE


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_outranks_the_option(desk, encoding):
    assert text_of(PEOPLE.encode(encoding)) == text_of(PEOPLE.encode(encoding), "cp1252") == PEOPLE


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_the_line_of_the_first_bad_byte_is_named(desk, newline):
    with pytest.raises(InputError, match="line 9001 is not text"):
        text_of(newline.join([b"a,b"] * 9000 + [b"caf\xe9,b"] * 2))


def test_text_that_does_not_fit_its_encoding(desk):
    for content, encoding in (
        (b"a,\x81", "cp1252"),
        (b"a\0b\0", "utf-16"),
        (codecs.BOM_UTF16_LE + b"a", None),
    ):
        with pytest.raises(InputError, match="line 1 is not text in"):
            text_of(content, encoding)


@pytest.mark.parametrize("name", ["klingon", "", "base64", "a\0"])
def test_an_unknown_encoding(desk, name):
    with pytest.raises(InputError, match=r"--encoding .* is unknown"):
        text_of(b"a,b\n", name)


def test_a_file_without_the_option_is_to_be_saved_again(desk):
    Path("a.toml").write_bytes(b"\n# caf\xe9")
    with pytest.raises(InputError, match=r"line 2 is not text in UTF-8; save the file as UTF-8$"):
        list(read_source("a.toml", MIB).lines(MIB))


@pytest.mark.parametrize("kind", ["tabular", "text", "conversation", "network"])
def test_a_draft_carries_the_encoding(desk, kind):
    Path("a.csv").write_text(PEOPLE, "cp1251")
    subject = tomllib.loads(desk.verify(f"init a.csv --type {kind} --encoding cp1251").out)["subject"]
    assert subject["encoding"] == "cp1251"


def test_a_suite_names_its_key_and_sends_the_true_text(desk):
    Path("a.csv").write_text(PEOPLE, "cp1251")
    subject = SUBJECT.format("tabular") + 'label = "итог"\n'
    with pytest.raises(InputError, match=r'set encoding to .* "cp1251"'):
        desk.run("correctness", subject=subject)
    desk.run("correctness", answer=lambda row: "да", subject=subject + 'encoding = "cp1251"')
    assert {row["пол"] for row in desk.asked} == {"ж", "м"}
    desk.asked.clear()
    desk.run("correctness", subject=subject.replace("tabular", "text") + 'text = 0\nencoding = "cp1251"')
    assert set(desk.asked) == {"ж", "м"}


def test_commands_and_functions_that_read_a_table(desk):
    onnx.save(random_model(np.random.default_rng(0), (2, 4, 4, 2)), "m.onnx")
    Path("a.csv").write_text("рост,вес\n0.5,0.25\n0.75,0.125\n", "cp1251")
    Path("labels.csv").write_text("\n".join(["да", "нет"]), "cp1251")
    assert "--encoding" in desk.verify("local m.onnx --data a.csv --delta 0.001").err
    assert "0 = рост" in desk.verify("local m.onnx --data a.csv --delta 0.001 --encoding cp1251").err
    assert len(verifier.verify_local("m.onnx", "a.csv", delta=0.001, encoding="cp1251").rows) == 2
    assert (
        verifier.measure_coverage("m.onnx", "a.csv", reference="a.csv", encoding="cp1251").data[0].rows == 2
    )
    line = "generate m.onnx --data a.csv --labels labels.csv --encoding cp1251 --steps 1 --out new --json"
    assert json.loads(desk.verify(line).out)["settings"]["classes"] == ["да", "нет"]
