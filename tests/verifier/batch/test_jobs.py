"""From a jobs file and defaults to requests."""

import gzip
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import verifier
from verifier.api.requests import REQUESTS
from verifier.batch.columns import COLUMNS, TAKEN
from verifier.cli import main

ASKED = "robustness double.onnx --eps 0.001 --k 2.5 --delta 0.01 --uniform -0.5,1"
HEAD, ROW = "model,eps,k,delta", "double.onnx,0.01,3,0.1"


def lines(rows):
    return [shlex.join(row.arguments) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        'model,eps,k,delta,uniform\ndouble.onnx,1e-3,2.5,0.01,"-0.5,1"\n',
        '\ufeffModel, EPS, --k, Delta, Uniform\r\ndouble.onnx, 1.00E-03, 2.5, .01, "[-0.5, 1]"\r\n',
        "model;eps;k;delta;uniform\ndouble.onnx;0,001;2,5;0,01;-0,5 1\n",
        'sep=;\nonnx;epsilon;k;delta;uniform\ndouble.onnx;0,1 %;2,5;0,01;"-0,5;1"\n',
        "model\teps\tk\tdelta\tuniform\ndouble.onnx\t0.001\t2.5\t0.01\t-0.5,1\n".encode("utf-16"),
        'Release 4\n\nmodel,eps,k,delta,uniform,Notes\n#old.onnx,1,1,1,,\ndouble.onnx,0.001,2.5,0.01,-0.5 1,"a, b"\n',
        ",model,eps,k,delta,uniform,seed,fit\n0,./double.onnx,0.001,2.5,0.01,-0.5 1,NA,\n,,,,,,,\n",
        "| model | eps | k | delta | uniform |\n|---|---|---|---|---|\n| double.onnx | 0.001 | 2.5 | 0.01 | -0.5,1 |\n",
    ],
)
def test_one_job_however_it_is_saved(plan, text):
    assert lines(plan(text)) == [ASKED]


def test_cells_as_spreadsheets_and_pandas_write_them(plan):
    (row,) = plan(
        "model,DATA,delta,Largest Radius,header,norm,rows,seed,input_units,fixed,fixed\n"
        "double.onnx,rows.csv,0.1,TRUE,no,2.0,1.0,9007199254740993,STD,0.0,1\n"
    )
    assert shlex.join(row.arguments) == (
        "local double.onnx --delta 0.1 --rows 1 --largest-radius --data rows.csv --no-header --norm 2 "
        "--input-units std --fixed 0 --fixed 1 --seed 9007199254740993"
    )


def test_the_command_is_named_or_follows_from_the_columns(plan):
    rows = plan(
        "command,model,vnnlib,data,eps,k,delta,decision\n"
        ",double.onnx,,,0.1,3,0.1,\n,double.onnx,,,0.1,,0.1,argmin\n,double.onnx,,rows.csv,,,0.1,\n"
        ",double.onnx,,,,,0.1,\n,double.onnx,high.vnnlib,,,,,\nLabel,double.onnx,,,0.1,,0.1,\n"
        "local,double.onnx,,rows.csv,0.1,,0.1,\n"
    )
    commands = [row.arguments[0] + "+label" * ("label" in row.arguments) for row in rows]
    assert commands == [
        "robustness",
        "robustness+label",
        "local",
        "global",
        "spec",
        "robustness+label",
        "local",
    ]


def test_a_default_goes_only_where_it_is_wanted_and_has_an_effect(plan):
    text = (
        "model,command,specification,k,eps,data\n"
        "double.onnx,,,,0.1,\ndouble.onnx,,,7,0.1,rows.csv\ndouble.onnx,label,,,0.1,\ndouble.onnx,,high.vnnlib,,,\n"
    )
    assert lines(
        plan(text, k=3, delta=0.5, uniform=(0, 2), data_scale="1/2", decision="argmin", timeout=5)
    ) == [
        "robustness double.onnx --eps 0.1 --k 3 --delta 0.5 --uniform 0,2 --timeout 5",
        "robustness double.onnx --eps 0.1 --k 7 --delta 0.5 --data rows.csv --data-scale 1/2 --timeout 5",
        "robustness double.onnx --eps 0.1 --delta 0.5 --property label --decision argmin --uniform 0,2 --timeout 5",
        "spec double.onnx high.vnnlib --timeout 5",
    ]


def test_a_row_with_a_decision_does_not_take_the_k_of_the_others(plan):
    rows = plan("model,eps,delta,decision\ndouble.onnx,0.1,0.1,argmin\ndouble.onnx,0.1,0.1,\n", k=3)
    assert [("label" in row.arguments, "--k" in row.arguments) for row in rows] == [
        (True, False),
        (False, True),
    ]


def test_decimal_commas_that_only_a_list_shows(plan):
    (row,) = plan("model;k;input-units\ndouble.onnx;5;0,5 1,5\n", eps=0.1, delta=0.1)
    assert "0.5,1.5" in row.arguments


def test_a_limit_or_a_repetition_may_go_unused(plan):
    rows = plan("double.onnx,high.vnnlib,116\n", timeout=5, command="spec")
    assert lines(rows) == ["spec double.onnx high.vnnlib --timeout 116"]


def test_a_file_name_that_the_locale_cannot_spell_is_refused():
    Path("jobs.csv").write_bytes(f"name,{HEAD},report\nZoë,{ROW},{{name}}.html".encode())
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    words = [sys.executable, "-m", "verifier", "batch", "jobs.csv"]
    done = subprocess.run(words, env=ascii_only, capture_output=True, text=True, check=False)
    assert (done.returncode, "line 2: this locale cannot spell" in done.stderr) == (2, True)


def test_a_grid_is_every_combination_and_names_show_what_varies(plan):
    rows = plan(model=["double.onnx", Path("wave.onnx")], k="1,3,3", delta=0.1, eps=[0.1, 1e-3])
    assert [row.name for row in rows] == [
        f"{model} k={k} eps={eps}" for model in ("double", "wave") for k in (1, 3) for eps in (0.1, 0.001)
    ]
    rows = plan("name,k\nown,5\nopen,\n", model="double.onnx", k=[1, 3], delta=0.1, eps=0.1)
    assert [(row.number, row.name) for row in rows] == [(1, "own"), (2, "open k=1"), (3, "open k=3")]


def test_paths_start_at_the_jobs_file_and_those_of_defaults_in_the_working_folder(plan):
    os.makedirs("set/nets")
    os.rename("double.onnx", "set/nets/double.onnx")
    text = "model,k,regions\nnets\\double.onnx,3,{name}-{number}.json\n"
    (row,) = plan(text, "set/jobs.csv", data="rows.csv", eps=0.1, delta=0.1)
    assert row.status == "pending"
    assert {"set/nets/double.onnx", "rows.csv", "set/double-1.json"} <= set(row.arguments)
    assert os.path.exists("set/jobs.journal")


def test_instances_of_the_competition_with_files_that_are_still_gzipped(plan):
    Path("packed.onnx.gz").write_bytes(gzip.compress(Path("double.onnx").read_bytes()))
    text = "double.onnx,high.vnnlib,\n# wave.onnx,high.vnnlib,5\npacked.onnx,high.vnnlib,116.0\n"
    rows = plan(text + "./double.onnx,./high.vnnlib,30\n", "instances.csv")
    assert {row.status for row in rows} == {"pending"}
    assert lines(rows) == [
        "spec double.onnx high.vnnlib",
        "spec packed.onnx.gz high.vnnlib --timeout 116",
        "spec double.onnx high.vnnlib --timeout 30",
    ]


def test_instances_that_name_their_network(plan):
    Path("2.0").mkdir()
    Path("2.0/packed.onnx.gz").write_bytes(gzip.compress(Path("double.onnx").read_bytes()))
    Path("2.0/high.vnnlib.gz").write_bytes(gzip.compress(Path("high.vnnlib").read_bytes()))
    text = """"[('f', 'packed.onnx')]",./high.vnnlib,100\r\npacked.onnx, high.vnnlib, 30\r\n"""
    assert lines(plan(gzip.compress(text.encode()), "2.0/instances.csv.gz")) == [
        "spec 2.0/packed.onnx.gz 2.0/high.vnnlib.gz --timeout 100",
        "spec 2.0/packed.onnx.gz 2.0/high.vnnlib.gz --timeout 30",
    ]


@pytest.mark.parametrize(
    ("cell", "says"),
    [
        ("[('f', 'a.onnx'), ('g', 'a.onnx')]", "line 1, column 'model': this names the networks f, g, but"),
        ("[('f', 'a.onnx'), ('g', 'a.onnx'), ('h', 'a.onnx')]", "this names 3 networks"),
        ("[('f', 'double.onnx')", "cannot read the list"),
        ("[('f', 3)]", "cannot read the list"),
    ],
)
def test_a_list_of_networks_that_does_not_fit_is_refused(plan, cell, says):
    with pytest.raises(verifier.InputError, match=says):
        plan(f'"{cell}",./high.vnnlib,100\n' * 3, "instances.csv")


def test_a_file_that_cannot_be_read_costs_its_row_alone_and_before_any_work(plan):
    Path("broken.onnx").write_text("<html>")
    rows = plan(f"{HEAD}\nlost.onnx,0.1,3,0.1\nbroken.onnx,0.1,3,0.1\n{ROW}\n")
    assert [row.status for row in rows] == ["refused", "refused", "pending"]
    assert rows[0].message.startswith("jobs.csv, line 2: cannot read lost.onnx")
    assert rows[1].message.startswith("jobs.csv, line 3: broken.onnx: this is a web page")


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (f"model,eps,k,detla\n{ROW}", {}, "line 1: there is no option 'detla'; did you mean 'delta'?"),
        (f"{HEAD},Timeout (s)\n{ROW},3", {}, "did you mean 'timeout'?"),
        (f"{HEAD},K\n{ROW},3", {}, "two columns give 'K'"),
        (f"{HEAD},scheduler\n{ROW},x", {}, "is for the whole batch"),
        (f"{HEAD},\n{ROW},4", {}, "line 2: '4' is in a column with no name"),
        (HEAD, {}, "has a header but no jobs"),
        (ROW, {}, "nothing names its columns"),
        ("double.onnx,high.vnnlib,3\ndouble.onnx,,3", {}, "line 2: no specification"),
        ("double.onnx,high.vnnlib,3\nTotal,,3", {}, "line 2: 'Total' looks like a summary"),
        (f"{HEAD},uniform\n{ROW},-1,1\n{ROW},-1,1", {}, "put quotes around a cell with a comma"),
        (f"{HEAD}\n{ROW}\n{ROW}\ndouble.onnx,0.1,3", {}, "line 4: 3 cells"),
        (f"{HEAD}\n{ROW}\ndouble.onnx,0.1,three,0.1", {}, "line 3, column 'k': 'three' is not a number"),
        ("k,model\n3,double.onnx\n#REF!,double.onnx", {}, "line 3, column 'k': '#REF!'"),
        (f"{HEAD},timeout\n{ROW},#N/A", {}, "'#N/A' is not a number"),
        (f"{HEAD}\n{ROW}\ndouble.onnx,2,3,0.1", {}, "line 3: eps is 2.0"),
        (f"{HEAD}\n{ROW}\ndouble.onnx,0.1,,0.1", {}, "line 3: k is missing"),
        (f"{HEAD}\n{ROW}\n,0.1,3,0.1", {}, "line 3: no model"),
        (f"{HEAD},seed\n{ROW},1.5", {}, "line 2: invalid value for '--seed'"),
        (f"{HEAD},timeout\n{ROW},0", {}, "line 2: timeout is 0.0"),
        (f"{HEAD},norm\n{ROW},3", {}, "write one of inf, 2, 1"),
        (f"{HEAD},memory\n{ROW},4096", {}, "line 2: cannot read the memory limit '4096'"),
        (f"{HEAD},uniform\n{ROW},1 0", {}, "line 2: --uniform 1,0 leaves no room"),
        (
            f"{HEAD},uniform,data\n{ROW},0 1,rows.csv",
            {},
            "line 2: --uniform and --data each give a distribution",
        ),
        (f"{HEAD},ignore\n{ROW},id", {}, "line 2: --ignore has no effect without --data"),
        (f"{HEAD},command\n{ROW},global", {}, "line 2: `verify global` takes no 'eps'"),
        ("model;k;eps;delta\ndouble.onnx;1,200;1;1", {}, "'1,200' could be 1200 or 1.2"),
        ("model;k;eps;delta;input-units\ndouble.onnx;2,5;1;1;1,5", {}, "could be decimal ones"),
        ("model;k;input-units\ndouble.onnx;5;2,1", {"eps": 0.1, "delta": 0.1}, "could be decimal ones"),
        ("model;k;eps;delta\ndouble.onnx;2,500;0.01;1", {}, "no marks between thousands"),
        ('model,k,eps,delta\ndouble.onnx,"1,100",0.01,1', {}, "no marks between thousands"),
        (f"name,{HEAD}\n#1,{ROW}\n#2,{ROW},1\n#3,{ROW}", {}, "line 3: 6 cells"),
        ("double.onnx;high.vnnlib;3\n" + "double.onnx,high.vnnlib,3\n" * 2, {}, "line 1: 1 cell"),
        (f'{HEAD},notes\n{ROW},first\n{ROW},"\n{ROW},"\n', {}, "quotes join several rows"),
        (f'{HEAD},notes\n{ROW},"oops\n{ROW},\n{ROW},5 inch"\n', {}, "quotes join several rows"),
        (None, {"model": "double.onnx", "k": 1, "delta": 1, "eps": "0,001"}, "decimal points"),
        (f"{HEAD},regions\n{ROW},a\n{ROW},./a", {}, "line 3: the regions of job 1 and the regions of job 2"),
        (f"{HEAD},report\n{ROW},a.html", {"report": "a.html"}, "--report and the report of job 1 both name"),
        (f"{HEAD},regions\n{ROW},wave.onnx\nwave.onnx,1,1,1,", {}, "would overwrite wave.onnx"),
        (f"{HEAD},regions\n{ROW},no/a.json", {}, "line 2: --regions: cannot write no/a.json"),
        (f"{HEAD}\n{ROW}", {"out": "jobs.csv"}, "--out would overwrite jobs.csv"),
        (f"{HEAD}\n{ROW}", {"out": "a.xlsx"}, "end the name with .csv or .jsonl"),
        (f"{HEAD}\n{ROW}", {"rows": 3}, "no job has a use for --rows"),
        (f"{HEAD}\n{ROW}", {"model": "wave.onnx"}, "wave.onnx would not be used, since the rows have"),
        (f"{HEAD}\n{ROW}", {"k": [1, 3]}, "--k would not be used, since the rows have their own k"),
        (f"{HEAD}\n{ROW}", {"time_out": 3}, "did you mean 'timeout'?"),
        (f"{HEAD}\n{ROW}", {"norm": ["1", "2"]}, "norm has several values"),
        (f"{HEAD}\n{ROW}", {"data": object()}, "a batch takes text, numbers and paths"),
        (f"{HEAD}\n{ROW}", {"workers": 0}, "workers is 0"),
        (b"PK\x03\x04", {}, "export it as CSV"),
        pytest.param(HEAD + f"\n{ROW}" * 10_001, {}, "over the limit of 10,000 jobs", id="long"),
        (
            None,
            {"model": "a.onnx", **dict.fromkeys(("k", "eps", "delta"), range(1000))},
            "1,000,000,000 jobs",
        ),
    ],
)
def test_a_fault_is_named_before_anything_is_written(plan, text, options, cause):
    with pytest.raises(verifier.InputError, match=re.escape(cause)):
        plan(text, **options)
    assert not list(Path().glob("*.journal"))


def test_two_jobs_files_are_refused(capsys):
    assert main(["batch", "a.csv", "b.csv"]) == 2
    assert "a.csv and b.csv would both be the jobs file" in capsys.readouterr().err


def test_every_option_of_a_question_is_an_option_of_the_batch(capsys):
    assert main(["batch", "--help"]) == 0
    offered = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
    for command in TAKEN:
        main([command, "--help"])
        assert set(re.findall(r"--[\w-]+", capsys.readouterr().out)) <= offered


def test_the_declarations_show_which_options_are_files():
    """A file that was missed here would be neither hashed nor sent to a worker."""
    files = {name: each.is_written for name, each in COLUMNS.items() if each.file}
    read = ("model", "other", "specification", "region", "dist", "data")
    written = ("report", "junit", "counterexamples", "certificate", "regions", "result_file")
    assert files == dict.fromkeys(read, False) | dict.fromkeys(written, True)


def test_every_option_whose_help_shows_a_file_declares_what_is_done_with_it():
    """The web server's guard would let a request name any path for an option that declares nothing."""
    declared = [option for kind in REQUESTS.values() for option in kind.options().values()]
    paths = [each for each in declared if re.match("FILE|DIR|MODEL|OTHER|CERTIFICATE", each.metavar)]
    assert len(paths) > 20
    assert [each.name for each in paths if each.file is None] == []


def test_the_encoding_is_that_of_the_jobs_file_and_a_default_for_its_data(plan):
    head, rows = (
        "name,data,encoding,uniform\n",
        ["один,rows.csv,,\n", "два,rows.csv,koi8-r,\n", "три,,,0 1\n"],
    )
    asked = {"model": "double.onnx", "eps": 0.1, "k": 3, "delta": 0.1}
    jobs = "".join([head, *rows]).encode("cp1251")
    with pytest.raises(verifier.InputError, match=r"line 2 is not text in UTF-8.*--encoding"):
        plan(jobs, **asked)
    planned = plan(jobs, encoding="cp1251", **asked)
    assert [row.name for row in planned] == ["один", "два", "три"]
    assert [re.findall(r"--encoding (\S+)", line) for line in lines(planned)] == [["cp1251"], ["koi8-r"], []]
    assert len(plan((head + rows[2]).encode("cp1251"), encoding="cp1251", **asked)) == 1


def test_a_row_of_dashes_is_no_job(plan):
    assert len(plan(f"{HEAD}\n,-,-,-\n{ROW}\n", uniform="0,1")) == 1
