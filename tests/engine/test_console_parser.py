"""ConsoleParser, on transcripts that CmdStan 2.39 wrote for failure_modes.stan."""

import pytest

from pystanbook.engine.cmdstan.console_parser import ConsoleParser
from tests.helpers import DATA_DIRECTORY, STAN_LIKE_LINES

TRANSCRIPTS = {
    path.stem: path.read_text() for path in sorted(DATA_DIRECTORY.glob("transcripts/*.txt"))
}


def parse_transcript(text):
    printed_lines = []
    console = ConsoleParser(printed_lines.append)
    for line in text.splitlines():
        console.parse_line(line.strip())
    console.flush_pending_lines()
    return console, printed_lines


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_only_program_prints_are_forwarded(name):
    has_prints = name in ("lookalikes", "lbfgs", "newton", "advi")
    console, printed_lines = parse_transcript(TRANSCRIPTS[name])
    assert printed_lines == (STAN_LIKE_LINES if has_prints else [])
    assert console.failed_draw_count == {"failed-quantities": 3, "bad-data": 1}.get(name, 0)


@pytest.mark.parametrize("line", STAN_LIKE_LINES)
def test_print_resembling_stan_message_is_forwarded_at_any_position(line):
    text = TRANSCRIPTS["rejections"].replace("\nIteration:", f"\n{line}\nIteration:")
    text = text.replace("\nInformational", f"\n{line}\nInformational")
    console, printed_lines = parse_transcript(text)
    assert printed_lines == [line] * text.count(f"\n{line}\n") and len(printed_lines) > 10
    assert (console.iteration, console.failed_draw_count) == (10, 0)


@pytest.mark.parametrize(
    ("name", "exit_status", "expected_prefix", "has_started", "is_init_rejected"),
    [
        ("no-start", 1, "never starts (in 'model.stan', line 21", True, True),
        ("no-density", 1, "Log probability evaluates to log(0)", True, True),
        ("bad-init", 1, "too far out", True, True),
        ("bad-data", 1, "mismatch in number dimensions", False, False),
        ("improper", 0, "Posterior is improper", True, False),
        ("sizes", -6, "the sizes of two vectors or matrices disagree", True, False),
        ("short-warmup", -9, "it was ended by a signal (Killed)", True, False),
    ],
)
def test_failure_reason_and_state_are_parsed(
    name, exit_status, expected_prefix, has_started, is_init_rejected
):
    console, _ = parse_transcript(TRANSCRIPTS[name])
    assert console.describe_failure(exit_status).startswith(expected_prefix)
    assert (console.has_started, console.is_init_rejected) == (has_started, is_init_rejected)


def test_convergence_failures_are_detected():
    not_converged = {
        name for name, text in TRANSCRIPTS.items() if parse_transcript(text)[0].convergence_failure
    }
    assert not_converged == {"advi", "advi-stopped", "lbfgs-stopped"}


def test_multiline_exception_is_joined_into_one_reason():
    source_span = "(in 'model.stan', line 3, column 2 to column 9)"
    console, printed_lines = parse_transcript(
        f"Exception: mine\nException: Exception: first\nsecond {source_span}\nafter"
    )
    assert (console.failure_reason, printed_lines) == (
        f"first second {source_span}",
        ["Exception: mine", "after"],
    )


@pytest.mark.parametrize("line", ["iteration: 5", "Generating draws", "1 2 3 4 5 6 7 8 9"])
def test_message_of_another_method_is_treated_as_print(line):
    assert parse_transcript(TRANSCRIPTS["rejections"] + line)[1] == [line]
