# The whole workflow. A rule says what goes in, what comes out and what runs. `panocap.plan` works
# out the paths and each job's settings.

import re
from pathlib import Path

from snakemake.settings.types import DeploymentMethod
from snakemake.utils import min_version

from panocap.cache.records import Dates
from panocap.cache.start import begin, prepare
from panocap.config.loading import resolve
from panocap.plan import catalogue, jobs, workspace
from panocap.plan.data import DOWNLOADS, SINGLE_PHOTOS
from panocap.plan.features import FeaturePlan
from panocap.plan.grounding import TOPICS, GroundingPlan
from panocap.plan.jobs import ForRules, growing, job, minutes, untracked, without_traceback
from panocap.plan.join import plan_data
from panocap.plan.results import STAGES, ResultPlan

min_version("9.27")

IN_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
# `--config` is laid over once more, so that it wins even under a key's former name.
CONFIG = without_traceback(resolve)(config, workflow.config_settings.config)
DATA = ForRules(without_traceback(plan_data)(CONFIG, workflow.is_main_process))
FEATURES = ForRules(FeaturePlan(DATA))
RESULTS = ForRules(ResultPlan(FEATURES))
GROUNDING = ForRules(GroundingPlan(RESULTS))

OUT = DATA.out
# Where a data set is read. Each source of a join has a folder.
SOURCE = f"{OUT}/sources/{{source}}" if CONFIG.sources else OUT
MACHINE_CHECK = f"{OUT}/checks/machine.txt"
ENVIRONMENT = workspace.environment(workflow.basedir)
RUN = jobs.command(jobs.interpreter(workflow.basedir, IN_CONDA))
DEVICE = untracked(CONFIG.device)
GPUS = int(CONFIG.device == "cuda")
TABLES = "|".join(map(re.escape, RESULTS.tables))
ALL_TABLES = "|".join([TABLES, *(f"{topic}(_val)?" for topic in TOPICS)])
TARGETS = [
    *expand("results/{table}.{ending}", table=RESULTS.test_tables, ending=["csv", "md", "tex"]),
    *expand("results/{table}.csv", table=RESULTS.sweep_tables),
    "results/comparisons.csv",
    "results/figures",
    "results/report.html",
]

if IN_CONDA and GPUS:
    jobs.ask_for_cuda_builds()
if workflow.is_main_process:
    without_traceback(prepare)(FEATURES)
    if not IN_CONDA:  # A plug-in may need packages that only the rules' environment has.
        without_traceback(workspace.check_plugins)(CONFIG)


def source(wildcards):
    """The plan of the data set that a job reads."""
    return ForRules(DATA.source(wildcards))


wildcard_constraints:
    source=r"[\w-]+",
    part="(test2014/)?",  # The test server's photos go through the same rules, in a subfolder.
    segmenter=r"[\w.-]+",
    recipe=r"[\w-]+",
    by=r"(\.[\w.-]+)?",  # This and `area` are empty unless a method has regions of its own.
    area=r"(-[\de.-]+)?",
    sweep=r"[\w-]+",
    method=r"[\w-]+",
    metric=r"[\w-]+",
    kind="things|stuff|grid",
    shard=r"\d+",
    seed=r"\d+",
    objective="|".join(STAGES),
    table=TABLES,
    file=rf"({ALL_TABLES})\.(csv|md|tex)|(summary|comparisons|sweep_[\w-]+)\.csv|submission\.zip|report\.html",


include: "rules/checks.smk"
include: "rules/downloads.smk"
include: "rules/data.smk"
include: "rules/regions.smk"
include: "rules/training.smk"
include: "rules/results.smk"
include: "rules/experiments.smk"
include: "rules/grounding.smk"
include: "rules/report.smk"


if CONFIG.sources:

    include: "rules/join.smk"


onstart:
    begin(Path(OUT))


onsuccess:
    from panocap.cache.storage import tidy

    Dates(Path(OUT)).remember()
    tidy()


onerror:
    Dates(Path(OUT)).remember()
