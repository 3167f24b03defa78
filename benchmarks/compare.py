"""Test whether one model's CIDEr is above another's, paired by photo, from their statistics.

The files are a run's, as in results/flickr8k/scores/soft/seed0/xe.test.jsonl, or published ones.
"""

import argparse
from pathlib import Path

from panocap.evaluation.rows import comparison, read_seeds
from panocap.evaluation.tables import aligned
from panocap.runtime.errors import PanocapError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", type=Path)
    parser.add_argument("baseline", type=Path)
    options = parser.parse_args()
    try:
        ours, theirs = read_seeds([options.method, options.baseline])
    except (PanocapError, OSError) as error:
        parser.error(str(error))
    if list(ours.ciders()) != list(theirs.ciders()):
        parser.error(f"{options.method} and {options.baseline} must be of the same photos.")
    print(aligned([comparison([ours], [theirs])]))


if __name__ == "__main__":
    main()
