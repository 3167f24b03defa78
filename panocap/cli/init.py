"""`panocap init`."""

import shlex
import sys
from pathlib import Path

from panocap.plan.workspace import init


def run(folder: Path) -> int:
    init(folder)
    snakemake = shlex.quote(str(Path(sys.executable).with_name("snakemake")))
    print(f"The workspace is ready. To try it:\n  cd {shlex.quote(str(folder))}")
    print(f"  {snakemake} --cores 2 --configfile config/demo.yaml")
    return 0
