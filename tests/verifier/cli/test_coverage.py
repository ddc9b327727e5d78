"""`verify coverage` and `verify generate`, and the files that they write."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from junitparser import JUnitXml
from PIL import Image

from tests.frontends.onnx.models import weights
from tests.verifier.coverage import plain
from tests.verifier.generation.conftest import image_model
from tests.verifier.report.reading import Document

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 8, 8), np.uint8)
GENERATE = "generate a.onnx b.onnx --data images.npz --data-scale 1/255 --steps 5 --guidance none"


@pytest.fixture(autouse=True)
def _files(models):
    onnx.save(plain.random_network(np.random.default_rng(0), [3, 8, 6, 2])[0], "net.onnx")
    for variant, name in enumerate("ab"):
        onnx.save(image_model(variant), f"{name}.onnx")
    np.save("rows.npy", weights(200, 3))
    np.savez("images.npz", images=PIXELS, labels=np.arange(12) % 3)


def test_the_text_and_the_json_agree(verify):
    document = json.loads(verify("coverage net.onnx --data rows.npy --json").out)
    status, out, err = verify("coverage net.onnx --data rows.npy")
    assert (status, document["triplets"]) == (0, 28 * 6 + 15 * 2)
    assert f"triplet coverage {document['coverage']:.2%} (200 inputs" in out
    assert "rows.npy: 200 rows" in err


def test_a_gate_sets_the_status_and_the_reports(verify):
    assert verify("coverage net.onnx --data rows.npy --min 5%").status == 0
    status, out, _ = verify(
        "coverage net.onnx --data rows.npy --min 0.99 --min covered=1 --junit j.xml --report r.html"
    )
    assert (status, "below the minimum of 99%" in out) == (1, True)
    assert [case.is_passed for suite in JUnitXml.fromfile("j.xml") for case in suite] == [False, True]
    page = Document(Path("r.html").read_text())
    assert page.texts("h1")[0].endswith("below a minimum")
    assert len(page.pictures) == 4


def test_a_state_is_brought_up_to_date_in_place(verify):
    np.save("more.npy", weights(50, 3, seed=1))
    np.save("all.npy", np.vstack([np.load("rows.npy"), np.load("more.npy")]))
    verify("coverage net.onnx --data rows.npy --unscaled --save state")
    verify("coverage net.onnx --data more.npy --merge state --save state")
    merged, whole = (
        json.loads(verify(f"coverage net.onnx {x} --json").out)
        for x in ("--merge state", "--data all.npy --unscaled")
    )
    assert (merged["layers"], merged["rows"]) == (whole["layers"], 250)


@pytest.mark.slow
def test_the_subset_and_the_witnesses_are_in_the_form_of_the_data(verify):
    line = "coverage a.onnx --data-scale 1/255 --json --data"
    whole = json.loads(verify(f"{line} images.npz --subset s.npy --prove --timeout 1 --witnesses w.npy").out)
    assert np.array_equal(np.load("s.npy"), PIXELS[whole["subset"]])
    np.save("both.npy", np.concatenate([np.load("s.npy"), np.load("w.npy")]))
    assert np.load("both.npy").dtype == np.uint8
    assert (
        json.loads(verify(f"{line} both.npy").out)["seen"] == whole["seen"] + whole["reachable"]["witnessed"]
    )


def test_the_folder_has_arrays_pictures_a_manifest_and_a_gallery(verify):
    status, out, _ = verify(f"{GENERATE} --rows 11 --out made/here")
    manifest, inputs = (
        json.loads(Path("made/here/manifest.json").read_text()),
        np.load("made/here/inputs.npy"),
    )
    assert (status, inputs.dtype, inputs.shape, manifest["schema"], manifest["png_exact"]) == (
        0,
        np.uint8,
        (11, 8, 8),
        1,
        True,
    )
    assert np.array_equal([Image.open(Path("made/here", row["png"])) for row in manifest["rows"]], inputs)
    assert all(name in out for name in ("generated", "random changes", "seeds"))
    assert len(Document(Path("made/here/gallery.html").read_text()).pictures) == 11
    again = json.loads(verify("coverage a.onnx --data made/here --data-scale 1/255 --json").out)
    assert again["coverage"] == manifest["coverages"][0]


def test_a_second_run_replaces_the_first_and_nothing_else(verify):
    verify(f"{GENERATE} --out made")
    Path("made/notes.txt").write_text("mine")
    assert verify(f"{GENERATE} --rows 2 --out made --oracle labels").status == 0
    assert sorted(os.listdir("made")) == [
        "gallery.html",
        "images",
        "inputs.npy",
        "manifest.json",
        "notes.txt",
    ]
    assert sorted(os.listdir("made/images")) == ["0.png", "1.png"]
    assert "which this command reads" in verify("generate a.onnx --data made/inputs.npy --out made").err
    Path("made/images/mine.png").write_text("mine")
    assert "images/mine.png" in verify(f"{GENERATE} --out made").err
    Path("made/manifest.json").write_text("{}")
    assert "no earlier result" in verify(f"{GENERATE} --out made").err


@pytest.mark.slow
def test_a_table_keeps_its_categories_and_its_names_stay_text(verify):
    lines = [f"{0.1 * n:.1f},{'AB'[n % 2]},{('good', '<b>bad')[n % 3 > 0]}" for n in range(9)]
    Path("t.csv").write_text("\n".join(["=x<i>,kind,risk", *lines]))
    assert (
        verify(
            "generate net.onnx --data t.csv --categorical kind --label risk --oracle labels --out made"
        ).status
        == 0
    )
    assert np.load("made/inputs.npy")[:, 1:].tolist() == [[1 - n % 2, n % 2] for n in range(9)]
    assert Path("made/inputs.csv").read_text().splitlines()[0] == "'=x<i>,kind=A,kind=B"
    assert np.array_equal(
        np.loadtxt("made/inputs.csv", delimiter=",", skiprows=1), np.load("made/inputs.npy")
    )
    page = Document(Path("made/gallery.html").read_text())
    assert ("=x<i>" in page.text, "<b>bad" in page.text, page.all("i")) == (True, True, [])


def test_a_list_of_largest_changes_may_have_fractions(verify):
    line = "generate net.onnx --data rows.npy --rows 2 --guidance none --out made --json --max-change"
    assert json.loads(verify(f"{line} 1/4,0,0.5").out)["settings"]["max_change"] == [0.25, 0, 0.5]
    assert json.loads(verify(f"{line} 1/4").out)["settings"]["max_change"] == 0.25


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("coverage net.onnx", "give --data"),
        ("coverage net.onnx --data rows.npy --data rows.npy", "given twice"),
        ("coverage net.onnx --data rows.npy --min high", "cannot read --min"),
        ("coverage net.onnx --data rows.npy --threshold half", "a number or `mean`"),
        ("coverage net.onnx --data rows.npy --witnesses w.npy", "without --prove"),
        ("coverage net.onnx --data rows.npy --subset rows.npy", "would overwrite"),
        ("coverage net.onnx --data rows.npy --save rows.npy", "would overwrite"),
        ("coverage net.onnx --data rows.npy --subset s.csv", "end its name with .npy"),
        ("coverage net.onnx --merge rows.npy", "not a coverage state"),
        ("coverage double.onnx --data rows.npy", "has shape"),
        ("generate net.onnx --data rows.npy", "--out"),
        ("generate net.onnx --out made", "--data"),
        ("generate net.onnx --data rows.npy --out made --max-change 1/0", "divides by 0"),
        ("generate net.onnx --data rows.npy --out rows.npy", "not a folder"),
        ("generate net.onnx a.onnx --data rows.npy --out made", "inputs and outputs alike"),
        ("generate a.onnx --data images.npz --constraint occlusion --patch 9,2 --out made", "from 1 to 8"),
    ],
)
def test_bad_usage_is_one_line_and_writes_nothing(verify, line, cause):
    before = sorted(os.listdir())
    status, out, err = verify(line)
    assert (status, out, len(err.splitlines()), sorted(os.listdir())) == (2, "", 1, before)
    assert cause in err
