"""Distribution files."""

import re
from pathlib import Path

import pytest

from frontends.errors import InputError
from verifier.probability.distributions import Independent, Mixture, Normal, Uniform, read_distribution

MANUAL = Path(__file__).resolve().parents[4] / "docs" / "distributions.md"
ONE = '[[input]]\nname = "höhe"\n'


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "inputs.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_distribution(path)

    return read


def test_the_manuals_examples(read):
    examples = re.findall(r"```toml\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    independent, categories, normal, mixture = map(read, examples)
    assert categories._values(1, 2).tolist() == [1, 2.5]
    assert [type(one) for one in (independent, normal, mixture)] == [Independent, Normal, Mixture]
    assert independent._names == ("speed", "angle", "braking")
    assert independent._spread("range", 3).tolist() == [60, 1, 1]
    assert normal.cov.tolist() == [[4, 0.3], [0.3, 0.04]]
    assert mixture.weights.tolist() == [0.75, 0.25]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(read, encoding, newline):
    text = ONE + 'law = "uniform"\nloc =\u00a02\nscale = 3\nbounds = [-inf, 4]\n'
    uniform = read(text.replace("\n", newline).encode(encoding))
    assert type(uniform) is Uniform
    assert (uniform.low.tolist(), uniform.high.tolist(), uniform._names) == ([2], [4], ("höhe",))


def test_normal_inputs_and_constants_come_out_as_a_normal(read):
    normal = read(ONE + 'law = "norm"\nscale = 2\n[[input]]\nname = "b"\nlaw = "norm"\nloc = 5\nscale = 0')
    assert (normal.mean.tolist(), normal.std.tolist()) == ([0, 5], [2, 0])
    assert type(read(ONE + 'law = "norm"\nbounds = [0, inf]')) is Independent


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing", "either"),
        ("[[input]", "not valid TOML"),
        ("a = " + "[" * 5000, "deeper than the limit"),
        ('[[input]]\nname = 3\nlaw = "norm"', "number 1: the name is 3"),
        ('[joint]\nlaw = "normal"\nmean = [0, 0]\nstd = 1\nnames = ["a", ""]', "name number 2"),
        ("version = 2", "version 2"),
        ("[[inputs]]", "did you mean 'input'"),
        ('[input]\nname = "a"', "double brackets"),
        ('[[input]]\nlaw = "norm"', "number 1: 'name' is missing"),
        (ONE, "'law' is missing"),
        (ONE + 'lwa = "norm"', "did you mean 'law'"),
        (ONE + 'law = "normal"', "did you mean 'norm'"),
        (ONE + 'law = "ttest_ind"', "not a scipy.stats distribution"),
        (ONE + 'law = "norm"\nscael = 2', "input 'höhe': unknown key 'scael'; did you mean 'scale'"),
        (ONE + 'law = "norm"\nmean = 2', "loc, scale"),
        (ONE + 'law = "beta"\na = 2', "'b' is missing"),
        (ONE + 'law = "beta"\na = 2\nb = -1', "input 'höhe'.*does not allow"),
        (ONE + 'law = "norm"\nloc = "2"', "not a number"),
        (ONE + 'law = "norm"\nloc = true', "not a number"),
        (ONE + 'law = "norm"\nloc = nan', "nan"),
        (ONE + 'law = "norm"\nloc = [1, 2]', "one number"),
        (ONE + 'law = "norm"\nbounds = [2, 1]', "low end first"),
        (ONE + 'law = "expon"\nbounds = [-2, -1]', "input 'höhe'.*no mass"),
        (ONE + 'law = "uniform"\nbounds = [0, 100]', "scale = 100"),
        (ONE + 'law = "norm"\n' + ONE + 'law = "norm"', "own name"),
        ('[joint]\nlaw = "t"', "unknown"),
        ('[joint]\nlaw = "normal"\nmean = [0, 0]', "std and cov"),
        ('[joint]\nlaw = "normal"\nmean = [0, 0]\nstd = 1\nnames = ["a"]', "1 names"),
        ('[joint]\nlaw = "mixture"\n[[joint.component]]\nmean = 0\nstd = 1', "component 1: 'weight'"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_refusals_name_the_file_and_the_cause(read, text, cause):
    with pytest.raises(InputError, match=f"inputs.toml: .*{cause}") as caught:
        read(text)
    assert "\n" not in str(caught.value)


def test_files_that_cannot_be_read(tmp_path):
    with pytest.raises(InputError, match="check the path"):
        read_distribution(tmp_path / "absent.toml")
    with (tmp_path / "huge.toml").open("wb") as file:
        file.truncate(2**26)
    with pytest.raises(InputError, match="limit of 32 MiB"):
        read_distribution(tmp_path / "huge.toml")
