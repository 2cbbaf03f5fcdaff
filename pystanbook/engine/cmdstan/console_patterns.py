"""Patterns of CmdStan's console messages. Each is matched against a whole, stripped line."""

import re

from pystanbook.toolchain.stanc import SOURCE_SPAN_PATTERN

_NUMBER = r"-?(?:[\d.]+(?:e[-+]?\d+)?|inf|nan)"


def _compile_alternatives(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives))


# The configuration is echoed once, from this line to the next blank one.
CONFIG_START = _compile_alternatives(
    r"method = (sample|optimize|variational|generate_quantities|log_prob|pathfinder|laplace)"
    r"( \(Default\))?"
)
PROGRESS = _compile_alternatives(
    r"Iteration: +(\d+) / \d+ \[ *\d+%\] +\((Warmup|Sampling|Adaptation)\)"
)
INITIALIZED = _compile_alternatives(
    rf"Gradient evaluation took {_NUMBER} seconds",
    rf"Initial log joint probability = {_NUMBER}",
    rf"Path \[\d+\] :Initial log joint density = {_NUMBER}",
    "Calculating Hessian",
)
# An exception that propagated through the program ends with its source span.
EXCEPTION_END = _compile_alternatives(
    rf".*(?:{SOURCE_SPAN_PATTERN.pattern}|\(found before start of program\))"
)
INIT_REJECTED = _compile_alternatives("Rejecting initial value:")
REJECTION_HEADER = _compile_alternatives(
    "Informational Message: The current Metropolis proposal is about to be rejected because of "
    "the following issue:",
    r"(Unrecoverable e|E)rror evaluating the log probability at the initial value\.",
    r"Exception initializing step size\.",
)
FAILURE_REASON = _compile_alternatives(
    r"Log probability evaluates to log\(0\), i\.e\. negative infinity\.",
    r"Gradient evaluated at the initial value is not finite\.",
    r"Path \[\d+\] :Failure: None of the LBFGS iterations completed successfully",
    r"stan::(variational|model)::\w+::\w+: .*",
)
# Eigen aborts the process where Stan has no size check. The second form is macOS's.
EIGEN_ASSERTION = _compile_alternatives(
    r"model: \S*Eigen/\S+:\d+: .*", r"Assertion failed: \(.*\), function .*, line \d+\."
)
NO_PARAMETERS = _compile_alternatives(r"Model \w+ has no parameters, nothing to estimate\.")
NOT_CONVERGED = _compile_alternatives(
    "Maximum number of iterations hit, may not be at an optima",
    "Line search failed to achieve a sufficient decrease, no more progress can be made",
    r"Informational Message: The maximum number of iterations is reached! The algorithm may not "
    r"have converged\.",
)
HIGH_PARETO_K = _compile_alternatives(
    rf"Pareto k value \(({_NUMBER})\) is greater than 0\.7\. Importance resampling .*"
)
NEWTON_STEP = _compile_alternatives(
    rf"Iteration +\d+\. Log joint probability = +{_NUMBER}\. Improved by ({_NUMBER})\."
)
IGNORED = _compile_alternatives(
    rf"1000 transitions using 10 leapfrog steps per transition would take {_NUMBER} seconds\.",
    "Adjust your expectations accordingly!",
    "If this warning occurs sporadically, such as for highly constrained .*",
    "but if this warning occurs often then your model may be .*",
    r"Stan can't start sampling from this initial value\.",
    r"((Partial u|U)ser-specified i|I)nitialization (between \(.*\) )?failed\b.*",
    r"Initial values of 0 failed to initialize\.",
    r"Try specifying (new |full )?initial values, .*reparameterizing the model\.",
    r"Bad or missing parameter values, cannot unconstrain\.",
    r"WARNING: No (co)?variance estimation is",
    "performed for num_warmup < 20",
    "WARNING: There aren't enough warmup iterations to fit the",
    r"three stages of adaptation as currently configured\.",
    "Reducing each adaptation stage to 15%/75%/10% of",
    "the given number of warmup iterations:",
    r"(init_buffer|adapt_window|term_buffer) = \d+",
    rf"(Elapsed Time: )?{_NUMBER} seconds \((Warm-up|Sampling|Total|Generated Quantities)\)",
    # Optimizers
    r"Iter +log prob +\|\|dx\|\| +\|\|grad\|\| +alpha +alpha0 +# evals +Notes",
    rf"\d+(  +{_NUMBER}){{5}}  +\d+( +LS failed, Hessian reset)?",
    "Optimization terminated (normally|with error):",
    "Convergence detected: .* below tolerance",
    r"(Error evaluating model log probability: Non-finite (gradient|function evaluation)\.)+",
    # ADVI
    "-{60}",
    "EXPERIMENTAL ALGORITHM:",
    "This procedure has not been thoroughly tested and may be unstable",
    r"or buggy\. The interface is subject to change\.",
    r"Begin (eta adaptation|stochastic gradient ascent)\.",
    rf"Success! Found best value \[eta = {_NUMBER}\]( earlier than expected)?\.",
    "iter +ELBO +delta_ELBO_mean +delta_ELBO_med +notes",
    rf"\d+(  +{_NUMBER}){{3}}"
    r"(   (MEAN|MEDIAN) ELBO CONVERGED|   MAY BE DIVERGING\.\.\. INSPECT ELBO)*",
    r"Informational Message: The ELBO at a previous iteration is larger than the ELBO upon .*",
    r"This variational approximation (may not have converged|is not guaranteed) .*",
    r"Drawing a sample of size \d+ from the approximate posterior\.\.\.",
    r"COMPLETED\.",
)
# A program could print similar lines, so these are ignored only under their own method.
IGNORED_BY_METHOD = {
    "laplace": _compile_alternatives(
        r"Calculating inverse of Cholesky factor|Generating draws|iteration: \d+",
    ),
    "pathfinder": _compile_alternatives(
        r"Path \[\d+\] :.*",
        rf"\d+( +{_NUMBER}){{5}} +\d+ *{_NUMBER} *{_NUMBER} *(LS failed, Hessian reset)?",
        r"Optimization terminated with error: .* "
        r"(Stan will still attempt|Optimization failed to) .*",
        r"Warning: file '.*' is being used to initialize all \d+ chains!",
        r"Pathfinder iteration: \d+ failed\.|No pathfinders ran successfully\.",
        r"Only \d+ of the \d+ pathfinders succeeded\.",
        r"In PSIS Weight Calculation: Difference between the tails is .*",
    ),
}
