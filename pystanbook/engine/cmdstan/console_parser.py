"""Parse one CmdStan process's console output: progress, print() output, and failures."""

import re
import signal
from collections import Counter
from collections.abc import Callable

from pystanbook.engine.cmdstan import console_patterns as patterns

_MAX_EXCEPTION_LINES = 20
_MAX_REJECTION_KEYS = 200
_NEWTON_TOLERANCE = 1e-8  # Stan's own stopping rule
_EXCEPTION_PREFIX = "Exception: "
_FINITE_NUMBER_PATTERN = re.compile(r"-?\b\d[\d.]*(?:e[-+]?\d+)?")


class ConsoleParser:
    """Keeps only counts and the latest lines, so its memory does not grow with the output.

    A line that matches none of Stan's messages comes from the program, and goes to `on_print`.
    """

    def __init__(self, on_print: Callable[[str], None]) -> None:
        self.iteration = 0
        self.has_started = False  # Stan accepted the data
        self.is_init_rejected = False  # Stan has rejected every initial point so far
        self.failure_reason = ""  # of the latest rejection or failure
        self.failed_draw_count = 0  # draws whose generated quantities threw
        self.failed_draw_reason = ""
        self.convergence_failure = ""  # Stan's message; empty if the algorithm converged
        self.has_size_mismatch = False
        self.has_no_parameters = False
        self.high_pareto_k = 0.0  # Pathfinder reports it only above 0.7
        self.rejection_counts: Counter[tuple[str, str]] = Counter()  # by rejection key and phase
        self.latest_rejections: dict[str, str] = {}  # by rejection key
        self._on_print = on_print
        self._phase = "Warmup"
        self._ignored_patterns = [patterns.IGNORED]
        self._last_printed_line = ""
        self._pending_lines: list[str] = []  # a multi-line exception, or a print that resembles one
        self._is_in_config = False
        self._has_seen_config = False
        self._expects_rejection_reason = False

    def parse_line(self, line: str) -> None:
        if self._skip_config_line(line):
            return
        starts_exception = line.startswith(_EXCEPTION_PREFIX)
        if patterns.EXCEPTION_END.fullmatch(line):
            if starts_exception:
                self.flush_pending_lines()
            self._record_exception(" ".join([*self._pending_lines, line]))
        elif self._parse_stan_message(line):
            self.flush_pending_lines()
        elif self._pending_lines or self._expects_rejection_reason or starts_exception:
            if len(self._pending_lines) == _MAX_EXCEPTION_LINES or starts_exception:
                self.flush_pending_lines()
            self._pending_lines.append(line)
        else:
            self._forward_print(line)

    def flush_pending_lines(self) -> None:
        """Treat pending lines, which have no source span, as a rejection reason or as prints."""
        lines, self._pending_lines = self._pending_lines, []
        if lines and self._expects_rejection_reason:
            self._record_exception(" ".join(lines))
            return
        for line in lines:
            self._forward_print(line)

    def add_warmup_rejections(self, stage: ConsoleParser) -> None:
        """Add the rejections of `stage`, an earlier process that was all warmup."""
        self.latest_rejections = stage.latest_rejections | self.latest_rejections
        for (key, phase), count in stage.rejection_counts.items():
            self.rejection_counts[key, "Warmup" if phase == "Sampling" else phase] += count

    def describe_failure(self, exit_status: int) -> str:
        """Return the reason why the process exited with `exit_status`."""
        if self.has_size_mismatch:
            return (
                "the sizes of two vectors or matrices disagree, or an index is out of range. Stan "
                "cannot say on which line; look at rows joined with [a, b], and at functions of "
                "both a vector and a matrix"
            )
        if -exit_status in signal.valid_signals():
            return f"it was ended by a signal ({signal.strsignal(-exit_status)})"
        return self.failure_reason or self._last_printed_line or f"exit status {exit_status}"

    def _forward_print(self, line: str) -> None:
        self._last_printed_line = line
        self._on_print(line)

    def _skip_config_line(self, line: str) -> bool:
        """Return whether `line` is in the configuration that CmdStan echoes at startup."""
        if self._is_in_config:
            self._is_in_config = line != ""
            return True
        if self._has_seen_config:
            return False
        config_start = patterns.CONFIG_START.fullmatch(line)
        if not config_start:
            return False
        self._is_in_config = self._has_seen_config = True
        method = config_start[1]
        if method in patterns.IGNORED_BY_METHOD:
            self._ignored_patterns.append(patterns.IGNORED_BY_METHOD[method])
        return True

    def _parse_stan_message(self, line: str) -> bool:
        """Update the state from `line`, and return whether it is blank or a message of Stan's."""
        if progress := patterns.PROGRESS.fullmatch(line):
            self.iteration, self._phase = int(progress[1]), progress[2]
            self._mark_initialized()
        elif patterns.INITIALIZED.fullmatch(line):
            self._mark_initialized()
        elif patterns.INIT_REJECTED.fullmatch(line):
            self.has_started = self.is_init_rejected = True
        elif patterns.REJECTION_HEADER.fullmatch(line):
            self.flush_pending_lines()
            self._expects_rejection_reason = self.has_started = True
        elif patterns.FAILURE_REASON.fullmatch(line):
            self.failure_reason = line
            self._count_rejection(line)
        elif pareto_k := patterns.HIGH_PARETO_K.fullmatch(line):
            self.high_pareto_k = float(pareto_k[1])
        elif patterns.EIGEN_ASSERTION.fullmatch(line):
            self.has_size_mismatch = True
        elif patterns.NO_PARAMETERS.fullmatch(line):
            self.has_no_parameters = True
        elif patterns.NOT_CONVERGED.fullmatch(line):
            self.convergence_failure = line.removeprefix("Informational Message: ")
        elif step := patterns.NEWTON_STEP.fullmatch(line):
            # Newton's method prints no message when it reaches the iteration limit.
            self.convergence_failure = "" if abs(float(step[1])) <= _NEWTON_TOLERANCE else line
        else:
            return not line or any(pattern.fullmatch(line) for pattern in self._ignored_patterns)
        return True

    def _mark_initialized(self) -> None:
        self.has_started = True
        self.is_init_rejected = False
        self.failure_reason = ""

    def _record_exception(self, message: str) -> None:
        while message.startswith(_EXCEPTION_PREFIX):  # one per function that it propagated through
            message = message.removeprefix(_EXCEPTION_PREFIX)
        self.failure_reason = message
        if self._expects_rejection_reason:
            self._count_rejection(message)
        else:
            self.failed_draw_count += 1
            self.failed_draw_reason = message
        self._pending_lines = []
        self._expects_rejection_reason = False

    def _count_rejection(self, reason: str) -> None:
        """Count `reason` under a key that omits the finite numbers before its source span."""
        text, span_start, span_rest = reason.partition("(in '")
        key = _FINITE_NUMBER_PATTERN.sub("", text) + span_start + span_rest
        if key in self.latest_rejections or len(self.latest_rejections) < _MAX_REJECTION_KEYS:
            self.latest_rejections[key] = reason
            phase = "Initialization" if self.is_init_rejected else self._phase
            self.rejection_counts[key, phase] += 1
