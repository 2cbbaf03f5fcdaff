"""Reading programs: encodings, paths, includes and error locations."""

import os
import traceback

import pytest

from pystanbook import DataError, ProgramError, model_path, stan, stan_model, stanc
from pystanbook.toolchain.stanc import StancError, translate_to_cpp
from tests.helpers import COIN_DATA, assert_same_draws

pytestmark = pytest.mark.stan
COIN_CODE = model_path("beta_binomial").read_text()


@pytest.mark.parametrize(
    "content",
    [
        COIN_CODE.encode("utf-8-sig"),
        COIN_CODE.encode("utf-16"),
        COIN_CODE.replace("\n", "\r\n").encode(),
        COIN_CODE.replace("\n", "\r").encode(),
        COIN_CODE.replace(" ", "\xa0").encode(),
        f"// \N{GREEK SMALL LETTER PI}, café\n{COIN_CODE}".encode(),
        f"/* café */ {COIN_CODE}".encode("cp1252"),
    ],
    ids=["bom", "utf-16", "crlf", "cr", "nbsp", "greek", "cp1252"],
)
def test_encoding_and_whitespace_do_not_change_fingerprint(tmp_path, content):
    (tmp_path / "m.stan").write_bytes(content)
    assert (
        translate_to_cpp(stanc(tmp_path / "m.stan").code).fingerprint
        == translate_to_cpp(COIN_CODE).fingerprint
    )


def test_read_only_directory_with_special_characters_is_unmodified(coin_fit, tmp_path, monkeypatch):
    directory = tmp_path / "a $(b) é's & c:d=e,f"
    directory.mkdir()
    (directory / "8-schools.stan").write_text(COIN_CODE)
    directory.chmod(0o500)
    monkeypatch.chdir(directory)
    assert_same_draws(stan("8-schools.stan", data=COIN_DATA, iter=10000, seed=84735), coin_fit)
    assert os.listdir(directory) == ["8-schools.stan"]


def test_comment_edit_reuses_build_and_updates_error_lines(coin_model, forbid_build):
    edited = "// one\n// two\n" + COIN_CODE.replace("  ", "\t")
    with pytest.raises(DataError, match="model_code, line 6: int<lower=0, upper=n> Y;"):
        stan(model_code=edited, data=COIN_DATA | {"Y": 11})


def test_include_edited_with_older_timestamp_is_rebuilt(tmp_path):
    (tmp_path / "m.stan").write_text("generated quantities {\n#include part.stan\n}")
    for value in (1, 2):
        (tmp_path / "part.stan").write_text(f"int k = {value};")
        os.utime(tmp_path / "part.stan", (0, 100 / value))
        assert stan(tmp_path / "m.stan", chains=1, iter=1)["k"][0] == value


def test_old_syntax_in_an_include_is_rewritten_with_one_notice(tmp_path, caplog):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "old.stan").write_text("# counts\nint Y[2];")
    (tmp_path / "m.stan").write_text('data {\n#include "old.stan"\n}\n// #include absent')
    for _ in range(2):
        assert "array[2] int Y;" in stanc(tmp_path / "m.stan", include_paths=tmp_path / "lib").code
    assert caplog.text.count("old Stan syntax") == 1


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("parameters {\n real a\n}", "'m.stan', line [23]"),
        ("model {\n\n b ~ normal(0, 1); }", "(?s)'m.stan', line 3.*\"b\" not in scope"),
        ("data { int Y[2]; }\nmodel { Y ~ poison(1); }", "(?s)'m.stan', line 2.*poison"),
        ("data {\n#include bad.stan\n}", "'bad.stan', line 2"),
        ("\n#include absent.stan", "m.stan, line 2: cannot find"),
        ("#include m.stan", "includes itself"),
        ("// " + "x" * 10**6, "limit of 1,000,000"),
    ],
    ids=["syntax", "type", "old", "included", "absent", "cycle", "huge"],
)
def test_program_error_names_original_file_and_line(tmp_path, code, message):
    (tmp_path / "bad.stan").write_text("int a;\nint a;")
    (tmp_path / "m.stan").write_text(code)
    with pytest.raises(ProgramError, match=message) as exc_info:
        stan_model(tmp_path / "m.stan")
    assert StancError.__name__ not in "".join(traceback.format_exception(exc_info.value))


@pytest.mark.parametrize(
    ("file", "message"), [(COIN_CODE, "model_code="), ("absent.stan", "absent.stan")]
)
def test_file_argument_rejects_code_and_missing_path(file, message):
    with pytest.raises(ProgramError, match=message):
        stan(file)


@pytest.mark.parametrize("code", ["", " \n", "// nothing\n/* at all */ # here"])
def test_empty_program_is_rejected(code):
    with pytest.raises(ProgramError, match="is empty"):
        stanc(model_code=code)
