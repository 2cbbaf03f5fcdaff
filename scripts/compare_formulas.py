"""Compare the rows, columns and labels of generated formulas with R's and lme4's.

Needs Rscript, built with ICU, and the R packages lme4 and jsonlite. Exits with status 1 if any
result differs. The test's cases were written by:

    python scripts/compare_formulas.py --cases 300 --frames 30 --strings 500 --seed 1 \
        --save tests/data/regression/designs.generated.json.gz
"""

import argparse
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from formula_comparison.comparison import Outcome, build_frame, compare_case
from formula_comparison.generator import FormulaGenerator, generate_frame, generate_strings

from pystanbook.regression.formula.collation import make_collation_key


def run_reference(inputs: dict) -> dict:
    script = Path(__file__).parent / "formula_comparison" / "reference.R"
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "input.json"), Path(directory, "output.json")
        input_path.write_text(json.dumps(inputs))
        environment = os.environ | {"LC_ALL": "C.UTF-8"}  # reference.R selects the collation
        subprocess.run(["Rscript", script, input_path, output_path], env=environment, check=True)
        return json.loads(output_path.read_bytes())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--frames", type=int, help="default: one for each case")
    parser.add_argument("--strings", type=int, default=20_000, help="how many to sort")
    parser.add_argument("--save", type=Path, help="write the cases and R's results as gzipped JSON")
    parser.add_argument("--verbose", action="store_true", help="print each case that we refuse")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    rng = random.Random(arguments.seed)
    frames = [generate_frame(rng) for _ in range(arguments.frames or arguments.cases)]
    cases = []
    for case_index in range(arguments.cases):
        index = case_index % len(frames)
        cases.append(FormulaGenerator(rng, frames[index]).generate_case() | {"frame": index})
    strings = generate_strings(rng, arguments.strings)
    reference = run_reference({"frames": frames, "cases": cases, "strings": strings})
    if arguments.save:
        text = json.dumps({"frames": frames, "cases": cases} | reference)
        arguments.save.write_bytes(gzip.compress(text.encode(), mtime=0))

    counts = Counter[Outcome]()
    for case, expected in zip(cases, reference["results"], strict=True):
        outcome, detail = compare_case(case, build_frame(frames[case["frame"]]), expected)
        counts[outcome] += 1
        if outcome is Outcome.DIFFERENT or (arguments.verbose and outcome is Outcome.REFUSED_BY_US):
            print(f"{outcome}: {case}\n    {detail}")
    pairs = zip(sorted(strings, key=make_collation_key), reference["sorted_strings"], strict=True)
    misordered_count = sum(actual != expected for actual, expected in pairs)
    print(f"{reference['versions']}; seed {arguments.seed}")
    for outcome in Outcome:
        print(f"{counts[outcome]:6,} {outcome}")
    print(f"{misordered_count:6,} of {len(strings):,} strings sorted differently")
    return 1 if counts[Outcome.DIFFERENT] or misordered_count else 0


if __name__ == "__main__":
    sys.exit(main())
