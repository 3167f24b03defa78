# Quick checks before the long work.
#
# A check's tracked settings are a part of those of the jobs that wait for it. So it is repeated only
# when they are, and never makes them run again.


rule check_machine:
    """Java, the device, detectron2 and disk space. A job, since a login node has no GPU."""
    output:
        passed=MACHINE_CHECK,
    log:
        f"{OUT}/logs/check_machine.log",
    benchmark:
        f"{OUT}/benchmarks/check_machine.tsv"
    priority: 10
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(2000),
        runtime=growing(10),
        gpu=GPUS,
    params:
        run=RUN,
        job=job(None, depends=DATA.photo_checksums),
        device=DEVICE,
        segmenters=untracked(FEATURES.segmenters_in_use),
        space=untracked(FEATURES.space_needed),
    shell:
        "{params.run} check_machine {params.job:q} --log {log:q}"
        " --segmenters {params.segmenters:q} --space {params.space:q} --passed {output.passed:q}"
        " --device {params.device:q}"


rule check_segmenter:
    """Put one real photo through a segmenter."""
    input:
        weights=FEATURES.segmenter_weights,
    output:
        passed=f"{OUT}/checks/segmenters/{{segmenter}}.txt",
    log:
        f"{OUT}/logs/check_segmenter/{{segmenter}}.log",
    benchmark:
        f"{OUT}/benchmarks/check_segmenter/{{segmenter}}.tsv"
    priority: 10
    conda:
        ENVIRONMENT
    threads: CONFIG.threads
    resources:
        mem_mb=growing(4000),
        runtime=growing(10),
        gpu=GPUS,
    params:
        run=RUN,
        job=FEATURES.check_segmenter_job,
        device=DEVICE,
    shell:
        "{params.run} check_network {params.job:q} --log {log:q} --passed {output.passed:q}"
        " --device {params.device:q}"


rule check_backbone:
    """Put one real photo through a backbone."""
    input:
        weights=f"{OUT}/downloads/backbones/{{recipe}}.txt",
    output:
        passed=f"{OUT}/checks/backbones/{{recipe}}.txt",
    log:
        f"{OUT}/logs/check_backbone/{{recipe}}.log",
    benchmark:
        f"{OUT}/benchmarks/check_backbone/{{recipe}}.tsv"
    priority: 10
    conda:
        ENVIRONMENT
    threads: CONFIG.threads
    resources:
        mem_mb=growing(3000),
        runtime=growing(10),
        gpu=GPUS,
    params:
        run=RUN,
        job=lambda w: job(None, recipe=CONFIG.features[w.recipe], precision=CONFIG.precision),
        device=DEVICE,
    shell:
        "{params.run} check_network {params.job:q} --log {log:q} --passed {output.passed:q}"
        " --device {params.device:q}"
