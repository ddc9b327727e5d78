"""The rewriters of English, with the real parser, language model and translators."""

import pytest

from tests.language import AWKWARD, rewritten
from verifier.testing.language import meaning
from verifier.testing.language.models import resources
from verifier.testing.language.models.toolkit import toolkit

pytestmark = pytest.mark.usefixtures("language")


@pytest.fixture
def tools(language):
    return toolkit(resources.Resources.of(None))


@pytest.mark.slow_except("tense-It doesn't open.-It didn't open.")
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "tense",
            "The soup is cold and the waiters are rude.",
            "The soup was cold and the waiters were rude.",
        ),
        ("tense", "It doesn't open.", "It didn't open."),
        ("tense", "I'm not happy.", "I was not happy."),
        ("tense", "I can't find the key.", "I couldn't find the key."),
        ("tense", "I think it's broken.", "I think it was broken."),
        ("tense", "The rooms were small.", "The rooms are small."),
        ("tense", "She never wrote the letter.", "She has never written the letter."),
        ("tense", "Why didn't the parcel come?", "Why hasn't the parcel come?"),
        ("tense", "How do I change my name?", "How will I change my name?"),
        ("tense", "Is there a fee if I cancel?", "Will there be a fee if I cancel?"),
        ("voice", "She wrote the letters.", "The letters were written by her."),
        ("voice", "They don't accept this card.", "This card isn't accepted by them."),
        ("voice", "Did the bank block my cards?", "Were my cards blocked by the bank?"),
        ("voice", "The noise annoys me.", "I am annoyed by the noise."),
        ("voice", "We have sold the house.", "The house has been sold by us."),
        ("voice", "Anna is painting the walls.", "The walls are being painted by Anna."),
        ("voice", "Which cards do you accept?", "Which cards are accepted by you?"),
        ("voice", "The cake was eaten by them.", "They ate the cake."),
        ("voice", "I was not helped by the manual.", "The manual did not help me."),
        ("voice", "Were they invited by the manager?", "Did the manager invite them?"),
        ("adjective", "It was an odd film.", "It was a strange film."),
        ("adjective", "I am unhappy with it.", "I am dissatisfied with it."),
        ("adjective", "Wrong amount!", "Incorrect amount!"),
    ],
)
def test_rewrites(name, text, expected):
    assert expected in rewritten(name, [text])[0].texts


@pytest.mark.parametrize(
    ("name", "text", "fate"),
    [
        ("tense", "Send me a card.", "ineligible"),
        ("tense", "I paid it yesterday.", "skipped"),
        ("tense", "It is closed tomorrow.", "skipped"),
        ("voice", "I have a card.", "ineligible"),
        ("voice", "He hurt himself.", "skipped"),
        ("voice", "I didn't see anything.", "skipped"),
        ("voice", "That makes sense.", "skipped"),
        ("voice", "The box contains a charger.", "ineligible"),
        ("voice", "How do I make my card work?", "ineligible"),
        ("voice", "I forgot my phone at the hotel.", "skipped"),
        ("voice", "How do you boil an egg?", "skipped"),
        ("voice", "I would rather not give my name.", "skipped"),
        ("adjective", "Good evening!", "skipped"),
        ("adjective", "What went wrong?", "skipped"),
        ("adjective", "Is it any good?", "skipped"),
        ("adjective", "It isn't good.", "skipped"),
        ("adjective", "Where is my card?", "ineligible"),
        ("adjective", "He is in high school.", "skipped"),
    ],
)
def test_what_is_not_safe_is_left(name, text, fate):
    assert rewritten(name, [text]) == [(fate, ())]


@pytest.mark.parametrize("name", ["adjective", "tense", "voice", "paraphrase"])
def test_awkward_texts_give_nothing(name):
    assert not any(result.texts for result in rewritten(name, AWKWARD))


@pytest.mark.parametrize(
    ("text", "rewrite", "lost"),
    [
        ("The food is great", "The food is not great", "negation"),
        ("The food is great", "The food is awful", "polarity"),
        ("The food is great", "The food is outstanding", None),
        ("I paid 20 euros twice", "I paid 20 euros", "numbers"),
        ("I paid 20 euros", "I paid 200 euros", "numbers"),
        ("I flew to Paris", "I flew to London", "names"),
        ("It is open?", "It is open.", "sentence type"),
        ("It cannot be", "It can't be", None),
    ],
)
def test_the_guard(tools, text, rewrite, lost):
    assert meaning.lost(tools.parse(text), rewrite, tools.valences) == lost


def test_the_language_model_knows_agreement(tools):
    right, wrong = tools.losses(
        [("The doors are open.", f"The doors {verb} open.") for verb in ("were", "am")]
    )
    assert wrong > right + 5


def test_rare_senses_make_no_synonyms(tools):
    assert any("full" in sense.words for sense in tools.wordnet.senses("good", "ADJ"))
    assert not tools.wordnet.are_synonyms("good", "full", "ADJ")
    assert tools.wordnet.are_synonyms("buy", "purchase", "VERB")


@pytest.mark.slow
def test_the_translators_translate_and_paraphrase(tools):
    (german,) = tools.translator(resources.TRANSLATOR)(
        ["translate English to German: The house is small."], 1
    )
    assert german == ["Das Haus ist klein."]
    assert any(
        "I bought it" in each for each in rewritten("paraphrase", ["I am glad I purchased it."])[0].texts
    )


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ("I bought the ticket in Rome.", ["I bought the ticket in Rome."]),
        ("She bought a map.", ["I bought the ticket in Rome."]),
        ("I sold the ticket in Rome.", []),
        ("I purchased the ticket for Rome.", []),
        ("I did not purchase the ticket in Rome.", []),
        ("I purchased the ticket in Rome!", []),
    ],
)
def test_of_a_translation_only_what_is_safe_is_kept(returned, expected):
    def translate(texts, *_):
        return [[returned]] * len(texts)

    (result,) = rewritten(
        "paraphrase", ["I purchased the ticket in Rome."], translators=(translate, translate)
    )
    assert (result.fate, list(result.texts)) == ("tested" if expected else "pruned", expected)
