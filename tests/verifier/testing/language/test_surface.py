"""Typos and noise, which need no resources."""

import subprocess
import sys
import unicodedata

import pytest

from tests.language import AWKWARD, rewritten
from verifier.testing.language.differences import compared

TEXT = "I did not pay 1,200.50 to anna@example.com, so where is the money?"


@pytest.mark.parametrize("name", ["typo", "noise"])
def test_awkward_texts_are_changed_or_left_out(name):
    results = rewritten(name, AWKWARD, level=2)
    for text, result in zip(AWKWARD, results, strict=True):
        assert text not in result.texts
        assert bool(result.texts) == (result.fate == "tested")
    assert results[0].fate == "ineligible"
    assert all(results[place].texts for place in (1, 6, 7, 8, 9, 12))


@pytest.mark.parametrize("name", ["typo", "noise"])
def test_negation_numbers_addresses_and_the_question_stay(name):
    (result,) = rewritten(name, [TEXT], keep=["money"], level=3, variants=100)
    assert len(result.texts) == 100
    for text in result.texts:
        assert all(part in text for part in ("1,200.50", "anna@example.com", "money", "?"))
        assert " not " in text.lower()


@pytest.mark.parametrize("level", [1, 2, 4])
def test_the_level_is_the_number_of_words_with_a_slip(level):
    text = "several rather lengthy words follow each other"
    for new in rewritten("typo", [text], level=level, variants=20)[0].texts:
        assert sum(a != b for a, b in zip(text.split(), new.split(), strict=True)) == level


def test_every_kind_of_slip_occurs_and_none_makes_another_word():
    texts = set(rewritten("typo", ["card"], variants=100, vocabulary={"care", "cars"})[0].texts)
    assert {"cad", "crad", "carrd", "csrd"} <= texts
    assert not {"care", "cars", "ard"} & texts


def test_slips_follow_the_script():
    russian, hindi, chinese = rewritten("typo", ["карта", "किताबें", "我喜欢这个"], variants=30)
    assert "капта" in russian.texts
    assert all("CYRILLIC" in unicodedata.name(letter) for text in russian.texts for letter in text)
    assert all(set(text) <= set("किताबें") and "िि" not in text for text in hindi.texts)
    assert all(len(text) == 6 and set(text) == set("我喜欢这个") for text in chinese.texts)


def test_noise_keeps_the_letters_and_has_each_kind():
    text = "Hello, it's a fine day in the US."
    texts = rewritten("noise", [text], variants=60)[0].texts
    assert {"".join(filter(str.isalpha, each.lower())) for each in texts} == {"helloitsafinedayintheus"}
    assert all("US" in each for each in texts)
    assert {text[:-1], text.replace("fine", "FINE"), text.replace(", ", " , ")} <= set(texts)


def test_parts_give_back_both_texts():
    assert compared("It is very good.", "It was very good!") == [
        ("It ", "It "), ("is", "was"), (" very good", " very good"), (".", "!"),
    ]  # fmt: skip
    for old, new in zip(AWKWARD, reversed(AWKWARD), strict=True):
        assert ["".join(part[side] for part in compared(old, new)) for side in (0, 1)] == [old, new]


def test_they_import_nothing_of_the_extra():
    code = (
        "import sys, verifier.testing.suites.kinds as k;"
        "import verifier.testing.language.rewriters.typo, verifier.testing.language.rewriters.noise;"
        "[k.KINDS['conversation'].tester(name) for name in k.KINDS['conversation'].properties];"
        "print({'spacy', 'ctranslate2', 'tokenizers', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
