"""The commands, and the reproduction of the readings."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from pystanbook import hs, load_fit, model_path
from pystanbook.cli import main
from pystanbook.reproduction import fit_cache
from tests.helpers import COIN_DATA, PROGRAMS_DIRECTORY, ROOT
from tests.regression.helpers import fit_short_chain

pytestmark = pytest.mark.stan


def test_reproduce_writes_every_figure_and_every_number_matches(tmp_path, capsys):
    assert main(["reproduce", "--out", str(tmp_path)]) == 0
    assert capsys.readouterr().out.startswith("51 of 51 numbers match. Of the R-hats")
    expected_ids = [f"6.{i}" for i in range(1, 20) if i != 7] + [f"note.{i}" for i in range(1, 9)]
    expected_ids += [f"exercise.6.{i}" for i in (5, 6, 7, *range(11, 19))]
    written_ids = {path.stem for path in (tmp_path / "figures").glob("*.png")}
    results = json.loads((tmp_path / "results.json").read_text())
    assert set(expected_ids) < written_ids == set(results["figures"])
    assert {0.318, 0.3361, 7.87} < {check["expected"] for check in results["numbers"]}
    expected_keys = "figure name expected ours low high reason source verdict_only ok"
    assert " ".join(results["numbers"][0]) == expected_keys
    page = (tmp_path / "report.html").read_text()
    assert page.count("data:image/png") == len(written_ids) and "://" not in page
    verdict_values = [check["expected"] for check in results["numbers"] if check["verdict_only"]]
    assert verdict_values == [5.35, 79_119, 4.88, 11_878]
    for part in page.split("<details>"):  # beside the figures, then in the collapsed table
        assert (part.count(">match<"), part.count(">same verdict<")) == (51, 4)
    assert page.index("<img") < page.index("<table")


def test_script_and_command_write_identical_reports(tmp_path):
    arguments = ["--seed", "7", "--only", "6.2", "6.15", "--out"]
    script = [sys.executable, ROOT / "scripts" / "reproduce.py"]
    subprocess.run([*script, *arguments, tmp_path / "a"], check=True)
    assert main(["reproduce", *arguments, str(tmp_path / "b")]) == 0
    first, second = ((tmp_path / name / "report.html").read_text() for name in "ab")
    assert first == second


def test_reproduce_fails_for_incorrect_model(tmp_path, monkeypatch, capsys):
    wrong_program = tmp_path / "wrong.stan"
    wrong_program.write_text(model_path("beta_binomial").read_text().replace("pi ~ beta", "// "))
    monkeypatch.setattr(fit_cache, "model_path", lambda name: wrong_program)
    assert main(["reproduce", "--only", "6.10", "--out", str(tmp_path)]) == 1
    assert "MISS" in capsys.readouterr().out
    page = (tmp_path / "report.html").read_text()
    assert page.index("MISS") < page.index("<img")


def test_run_prints_saves_and_reports(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    name = "<script>.stan"
    (tmp_path / name).write_text("// <script>\n" + model_path("beta_binomial").read_text())
    (tmp_path / "d.json").write_text(json.dumps(COIN_DATA))
    options = "--data d.json --chains 2 --iter 4e3 --seed 1 --save fit.nc --report out/fit.html"
    assert main(["run", name, *options.split()]) == 0
    stdout, fit = capsys.readouterr().out, load_fit("fit.nc")
    assert (
        str(fit) in stdout
        and "The sampler's checks pass" in stdout
        and fit.draws.shape == (2, 2000)
    )
    page = (tmp_path / "out" / "fit.html").read_text()
    assert page.count("data:image/png") == 3 and "<script>" not in page

    assert main(["run", name, "--data", "d.json", "--save", "d.json"]) == 2
    assert json.loads((tmp_path / "d.json").read_text()) == COIN_DATA


def test_run_reports_on_a_program_with_no_parameters(tmp_path):
    (tmp_path / "m.stan").write_text("generated quantities {\nint k = 1;}")
    assert main(["run", str(tmp_path / "m.stan"), "--report", str(tmp_path / "m.html")]) == 0
    assert "No parameter was sampled" in (tmp_path / "m.html").read_text()


def test_error_prints_message_and_exits_with_status_2(capsys):
    assert main(["run", str(model_path("beta_binomial"))]) == 2
    assert capsys.readouterr().err.startswith("pystanbook: The program declares n, Y")


def test_upgrade_setup_and_cache_commands_succeed(coin_model, capsys):
    for command, expected_text in [
        (["upgrade", str(PROGRAMS_DIRECTORY / "old_counts.stan")], "array[2] int<lower=0> Y;"),
        (["setup"], "Using CmdStan 2."),
        (["cache"], "kept within 500 MB"),
    ]:
        assert main(command) == 0 and expected_text in capsys.readouterr().out


def test_no_regression_is_built_after_setup(request):
    assert main(["setup"]) == 0
    request.getfixturevalue("forbid_build")
    data = {"y": [3, 5, 4, 9, 8, 7], "x": [1, 3, 2, 5, 4, 6], "g": list("aabbcc")}
    fits = [
        fit_short_chain("y ~ x", data, family="poisson"),
        fit_short_chain("y ~ x", data, prior=hs()),
        fit_short_chain("y ~ (x | g)", data),
    ]
    assert [len(fit.flat_names) for fit in fits] == [2, 3, 11]


def test_programs_data_and_outputs_may_be_pipes(coin_model, tmp_path):
    (tmp_path / "d.json").write_text(json.dumps(COIN_DATA))
    script = (
        'mkfifo page; cat page > copy & "$0" -m pystanbook run <(cat "$1") --data <(cat d.json)'
    )
    script += ' --report page && wait && "$0" -m pystanbook upgrade /dev/stdin < "$2"'
    paths = model_path("beta_binomial"), PROGRAMS_DIRECTORY / "old_counts.stan"
    stdout = subprocess.check_output(
        ["bash", "-c", script, sys.executable, *paths], cwd=tmp_path, text=True
    )
    assert "\npi " in stdout and "array[2] int<lower=0> Y;" in stdout
    assert (tmp_path / "page").is_fifo() and "</html>" in (tmp_path / "copy").read_text()


def test_summary_is_printed_before_failed_save(coin_model, tmp_path, capsys):
    (tmp_path / "d.json").write_text(json.dumps(COIN_DATA))
    options = ["--data", str(tmp_path / "d.json"), "--save", "/dev/full"]
    assert main(["run", str(model_path("beta_binomial")), *options]) == 2
    stdout, stderr = capsys.readouterr()
    assert "\npi " in stdout and "No space left" in stderr


def test_run_accepts_non_utf8_filenames(coin_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = os.fsdecode(b"caf\xe9")
    shutil.copy(model_path("beta_binomial"), f"{name}.stan")
    (tmp_path / "d.json").write_text(json.dumps(COIN_DATA))
    assert main(["run", f"{name}.stan", "--data", "d.json", "--report", name, "--save", "f"]) == 0
    assert "caf?" in (tmp_path / name).read_text() and load_fit("f").model_name == "caf?"


@pytest.mark.parametrize(
    "arguments",
    [
        "run ~nouser/x",
        "run /dev/null",
        "run /dev/zero",
        "run MODEL --data ~nouser/x",
        "run MODEL --save ~nouser/x",
        "run MODEL --include-paths ~nouser",
        "run MODEL --data deep",
        "run MODEL --data long",
        "run MODEL --seed LONG",
        "reproduce --out ~nouser/x",
        "reproduce --seed LONG",
    ],
)
def test_invalid_input_prints_single_line_error(
    coin_model, tmp_path, monkeypatch, capsys, arguments
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deep").write_text('{"Y": ' + "[" * 10**5)
    (tmp_path / "long").write_text('{"Y": ' + "9" * 5000 + "}")
    substitutions = {"MODEL": str(model_path("beta_binomial")), "LONG": "9" * 5000}
    assert main([substitutions.get(token, token) for token in arguments.split()]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
