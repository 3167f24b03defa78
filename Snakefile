# panocap: from photos to the tables of "Panoptic Segmentation-Based Attention for Image Captioning".

from snakemake.utils import min_version

min_version("9.27")


configfile: f"{workflow.basedir}/config/config.yaml"


include: "workflow/rules/common.smk"
include: "workflow/rules/sources.smk"
include: "workflow/rules/plan.smk"
include: "workflow/rules/checks.smk"
include: "workflow/rules/downloads.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/regions.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/results.smk"


rule all:
    default_target: True
    input:
        "results/table1.csv",
        "results/table3.csv",


onsuccess:
    clear_finished_state()
