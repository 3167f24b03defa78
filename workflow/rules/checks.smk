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
        job=job(None, depends=PHOTO_CHECKSUMS),
        call=call(
            segmenters=[CONFIG.segmenters[name] for kind, name in CONFIG.regions if kind in KINDS],
            space=lambda w: space_needed(),
        ),
    shell:
        "{params.call} check_machine {params.job:q} {log:q}"


rule check_segmenter:
    """Put one real photo through a segmenter."""
    input:
        weights=network_inputs,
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
        job=lambda w: job(None, segmenter=segmenter_settings(w), precision=CONFIG.precision),
        call=call(),
    shell:
        "{params.call} check_network {params.job:q} {log:q}"


rule check_backbone:
    """Put one real photo through a backbone."""
    input:
        weights=network_inputs,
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
        job=lambda w: job(None, recipe=CONFIG.features[w.recipe], precision=CONFIG.precision),
        call=call(),
    shell:
        "{params.call} check_network {params.job:q} {log:q}"
