"""Print the first topic of each case on five seeds, with "!" where it is incorrect, and totals.

Pass case names to run only those, and to print their diagnoses in full.
"""

import sys
from collections import Counter

from tests.diagnosis.cases import CASES

SEEDS = range(1, 6)


def main(names):
    counts = Counter()
    for name in names or CASES:
        case = CASES[name]
        row = []
        for seed in SEEDS:
            fit, _ = case.fit_model(seed)
            diagnosis = fit.diagnose()
            verdict = case.classify_diagnosis(diagnosis)
            counts["with a mistake" if case.topic else "without a mistake", verdict] += 1
            topic = "-" if diagnosis.ok else diagnosis.findings[0].topic
            row.append(f"!{topic}" if verdict == "incorrect" else topic)
            if names and (verdict == "incorrect" or seed == SEEDS[0]):
                print(diagnosis, end="\n\n")
        print(f"{name:22} {case.topic or 'none':13}", *row, flush=True)
    for (group, verdict), count in sorted(counts.items()):
        print(f"Fits of programs {group}, {verdict}: {count}")


if __name__ == "__main__":
    main(sys.argv[1:])
