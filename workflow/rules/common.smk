# The checked config, and how a rule calls its stage.

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

# In a checkout, the package is the one beside the Snakefile, whether or not another is installed.
sys.path.insert(0, workflow.basedir)

import panocap
from panocap.runtime.errors import PanocapError
from panocap.plan.fingerprint import job
from panocap.config.loading import resolve


def checked(function, *arguments):
    """Stop with the message alone if the user's settings or files are at fault."""
    try:
        return function(*arguments)
    except PanocapError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}. Check the path in the config.")


CONFIG = checked(resolve, config)
OUT = f"results/{CONFIG.name}"
ENVIRONMENT = f"{workflow.basedir}/envs/panocap.yaml"
TABLES = "table1|table3|validation|unseen"
GPUS = int(CONFIG.device == "cuda")


wildcard_constraints:
    part="(test2014/)?",  # The test server's photos go through the same rules, in a subfolder.
    segmenter=r"[\w.-]+",
    recipe=r"[\w-]+",
    method=r"[\w-]+",
    kind="things|stuff|grid",
    shard=r"\d+",
    seed=r"\d+",
    stage="xe|scst",
    table=TABLES,
    file=rf"({TABLES})\.(csv|md|tex)|(summary|comparisons)\.csv|submission\.zip|report\.html",


def interpreter():
    """The Python that runs Snakemake, or the rule's own, with this very panocap on its path."""
    package = Path(panocap.__file__).parent
    in_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
    path = [os.environ.get("PYTHONPATH")]
    if package.parent == Path(workflow.basedir):
        path.insert(0, workflow.basedir)
    elif in_conda:  # An installed panocap, without the packages that are installed beside it.
        link = Path(".snakemake/package/panocap").absolute()
        if link.resolve() != package.resolve():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(package)
        path.insert(0, str(link.parent))
    variables = [
        f"PYTHONPATH={os.pathsep.join(filter(None, path))}",
        f"PANOCAP_WEIGHTS={os.environ.get('PANOCAP_WEIGHTS', 'resources/weights')}",
    ]
    return ["env", *variables, "python" if in_conda else sys.executable, "-P"]


PYTHON = interpreter()


def call(**options):
    """The start of a rule's command: the interpreter, the rule's files, and untracked `options`.

    Snakemake does not track a parameter whose function takes `input` or `output`. So devices,
    URLs and paths, which do not change a result, go here, and all that does goes into `job`.
    """

    def command(wildcards, input, output):
        files = {
            side: {
                name: paths if isinstance(paths, str) else list(paths)
                for name, paths in named.items()
            }
            for side, named in (("input", input), ("output", output))
        }
        values = {
            name: value(wildcards) if callable(value) else value for name, value in options.items()
        }
        details = {
            "wildcards": [value for value in wildcards if value],
            "options": {"device": CONFIG.device, "save_seconds": CONFIG.save_seconds, **values},
            **files,
        }
        as_json = json.dumps(details, default=lambda value: vars(value))
        return shlex.join([*PYTHON, "-m", "panocap.stages", as_json])

    return command


def growing(base):
    """A resource that starts at `base`, and grows by as much at each retry."""
    return lambda wildcards, attempt: int(base * attempt)


def clear_finished_state():
    """Remove the resume state of finished jobs, now that Snakemake has recorded them as done."""
    for marker in list(Path(OUT).glob("**/*.state/done")):
        shutil.rmtree(marker.parent)
