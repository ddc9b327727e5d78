"""Runs the translation model that a suite names, with the prompt that the model expects."""

from collections.abc import Sequence
from dataclasses import dataclass

from frontends.errors import InputError
from verifier.testing.language.models.resources import Resources

PROMPT = "translate {source} to {target}: {text}"
CODES = {
    "Arabic": "ar", "Bulgarian": "bg", "Chinese": "zh", "Czech": "cs", "Danish": "da", "Dutch": "nl",
    "English": "en", "Finnish": "fi", "French": "fr", "German": "de", "Greek": "el", "Hebrew": "he",
    "Hindi": "hi", "Hungarian": "hu", "Indonesian": "id", "Italian": "it", "Japanese": "ja", "Korean": "ko",
    "Norwegian": "no", "Polish": "pl", "Portuguese": "pt", "Romanian": "ro", "Russian": "ru", "Spanish": "es",
    "Swedish": "sv", "Thai": "th", "Turkish": "tr", "Ukrainian": "uk", "Vietnamese": "vi",
}  # fmt: skip
_OUT, _BACK = 3, 8  # translations of each text from and into English, among which the checks choose


def language_named(written: str) -> str:
    """Return a language's English name, given that name or its code. An unknown language is returned unchanged."""
    return next((name for name, code in CODES.items() if written.lower() in (name.lower(), code)), written)


@dataclass(frozen=True)
class ModelTranslator:
    """A translation model and its prompt. `name` may contain {source} and {target}, for one model per language pair."""

    name: str
    prompt: str
    where: Resources

    def model_for(self, source: str, target: str) -> str:
        if "{text}" not in self.prompt:
            raise InputError(f"the prompt {self.prompt!r} has no {{text}}; add it")
        return _filled(self.name, source, target)

    def __call__(self, texts: Sequence[str], source: str, target: str) -> list[list[str]]:
        from verifier.testing.language.models.toolkit import toolkit

        model = toolkit(self.where).translator(self.model_for(source, target))
        prompt, count = _filled(self.prompt, source, target), _BACK if target == "English" else _OUT
        return model([prompt.replace("{text}", text) for text in texts], count)


def _filled(pattern: str, source: str, target: str) -> str:
    for side, language in (("source", source), ("target", target)):
        code = CODES.get(language, language)
        pattern = pattern.replace(f"{{{side}}}", language).replace(f"{{{side}_code}}", code)
    return pattern
