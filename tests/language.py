"""The real parser and models, for the tests that need them."""

from pathlib import Path

import numpy as np
import pytest

from verifier.testing.language import rewriting
from verifier.testing.language.models import resources
from verifier.testing.language.translating import PROMPT, ModelTranslator

FOLDER = Path(__file__).parents[1] / ".language"
AWKWARD = [
    "",
    "a",
    "?",
    " ",
    "😀",
    "👩‍👩‍👧 🎉",
    "مرحبا بالعالم",
    "שלום עולם",
    "我喜欢这个手机",
    "नमस्ते दुनिया",
    "\ud83d it is",
    "x" * 50_000,
    "It is good. " * 5000,
]


@pytest.fixture
def language(monkeypatch):
    if not (FOLDER / ".fetched").exists():
        pytest.skip("needs the parser and the language models; run `make language`")
    monkeypatch.setenv(resources.VARIABLE, str(FOLDER))


def rewritten(name, texts, keep=(), **settings):
    where = resources.Resources.of(None)
    models = tuple(
        ModelTranslator(each, PROMPT, where) for each in (resources.TRANSLATOR, resources.BACK_TRANSLATOR)
    )
    settings = {
        "rng": np.random.default_rng(0),
        "languages": ["French", "German"],
        "translators": models,
    } | settings
    return rewriting.rewrite(
        name, [rewriting.Source(text, keep) for text in texts], rewriting.Settings(**settings)
    )
