"""Looks for work that grows faster than its text: `python -m benchmarks.growth [PREFIX ...] [--depth N]`.

It finds every regular expression of the package, and every public function that needs only a text, so a new one is
tried without being listed. A few whole paths, such as reading a file for its facts, are tried too. Each is given long
runs of what its own patterns nearly match, at 2,000 characters and at 16,000. One whose CPU time grows over 24-fold,
three times running, is named with its text, and the exit status is then 1.
"""

import argparse
import sys

from benchmarks.growth.trials import faults, trials

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument(
    "prefixes", nargs="*", metavar="PREFIX", help="of the modules to try, such as dossier.text, or whole"
)
parser.add_argument("--depth", type=int, default=1, help="how many times as many texts to try")
arguments = parser.parse_args()

chosen = list(trials(tuple(arguments.prefixes) or ("",), arguments.depth))
steep = set()
for name, fault in faults(chosen):
    steep.add(name)
    print(f"{name} {fault}", flush=True)
texts = sum(len(each.strains) for each in chosen)
print(f"{len(steep)} of {len(chosen)} fail or grow faster than their text, on {texts:,} texts")
sys.exit(bool(steep))
