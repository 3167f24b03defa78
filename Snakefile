# panocap: from photos to the tables of "Panoptic Segmentation-Based Attention for Image Captioning".

from snakemake.utils import min_version

min_version("9.27")


configfile: f"{workflow.basedir}/config/config.yaml"


include: "workflow/rules/common.smk"
include: "workflow/rules/sources.smk"
include: "workflow/rules/plan.smk"
include: "workflow/rules/report_plan.smk"
include: "workflow/rules/checks.smk"
include: "workflow/rules/downloads.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/regions.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/results.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        expand("results/table{n}.{ending}", n=[1, 3], ending=["csv", "md", "tex"]),
        "results/comparisons.csv",
        "results/figures",
        "results/report.html",


onsuccess:
    clear_finished_state()
