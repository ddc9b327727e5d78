"""Builds the report page for each kind of result."""

from collections.abc import Sequence

from verifier.batch_results import BatchResult
from verifier.coverage.results import Coverage
from verifier.generation.results import Generation
from verifier.report.blocks import Page
from verifier.report.extras import Extras
from verifier.report.pages.batch import batch_page
from verifier.report.pages.coverage import coverage_page
from verifier.report.pages.gallery import gallery_page
from verifier.report.pages.local import local_page
from verifier.report.pages.profile import noise_page, profile_page
from verifier.report.pages.suite import suite_page
from verifier.report.pages.verdict import verdict_page
from verifier.results import LocalResult, Profile, Result
from verifier.suite_results import Collection


def page_of(
    answer: Result | Profile | BatchResult | Coverage | Generation | Collection,
    command: Sequence[str] | None,
    extras: Extras,
) -> Page:
    if isinstance(answer, Collection):
        return suite_page(answer, command)
    if isinstance(answer, Coverage):
        return coverage_page(answer, command)
    if isinstance(answer, Generation):
        return gallery_page(answer, command)
    if isinstance(answer, BatchResult):
        return batch_page(answer, command)
    if isinstance(answer, Profile):
        return (noise_page if answer.noise_curves else profile_page)(answer, command)
    if isinstance(answer, LocalResult):
        return local_page(answer, command, extras)
    return verdict_page(answer, command, extras)
