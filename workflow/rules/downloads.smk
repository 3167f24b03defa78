# All that needs the network. These are local rules, so compute nodes can be offline.


rule download:
    """Fetch an archive from its official site or the mirror."""
    input:
        check=MACHINE_CHECK,
    output:
        archive=f"{SOURCE}/downloads/{{link,archives|index}}/{{archive}}",
    log:
        f"{SOURCE}/logs/download/{{link}}/{{archive}}.log",
    benchmark:
        f"{SOURCE}/benchmarks/download/{{link}}/{{archive}}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=lambda w: source(w).download_job(w),
        remote=untracked(lambda w: source(w).remote(w)),
        store=DOWNLOADS,
    shell:
        "{params.run} download {params.job:q} --log {log:q} --remote {params.remote:q}"
        " --store {params.store:q} --archive {output.archive:q}"


rule download_photos:
    """Fetch a subset of COCO photo by photo."""
    input:
        check=MACHINE_CHECK,
        index=lambda w: source(w).made_index(),
    output:
        receipt=f"{SOURCE}/downloads/photos.txt",
    log:
        f"{SOURCE}/logs/download_photos.log",
    benchmark:
        f"{SOURCE}/benchmarks/download_photos.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=lambda w: source(w).download_photos_job(w),
        index=untracked(lambda w: source(w).index()),
        base=untracked(catalogue.COCO_URL),
        folder=SINGLE_PHOTOS,
    shell:
        "{params.run} download_photos {params.job:q} --log {log:q} --index {params.index:q}"
        " --base {params.base:q} --folder {params.folder:q} --receipt {output.receipt:q}"


rule download_segmenter:
    """Fetch a segmenter's weights."""
    input:
        check=MACHINE_CHECK,
    output:
        receipt=f"{OUT}/downloads/segmenters/{{segmenter}}.txt",
    log:
        f"{OUT}/logs/download_segmenter/{{segmenter}}.log",
    benchmark:
        f"{OUT}/benchmarks/download_segmenter/{{segmenter}}.tsv"
    priority: 10
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=FEATURES.download_segmenter_job,
    shell:
        "{params.run} download_weights {params.job:q} --log {log:q} --receipt {output.receipt:q}"


rule download_backbone:
    """Fetch a backbone's weights."""
    input:
        check=MACHINE_CHECK,
    output:
        receipt=f"{OUT}/downloads/backbones/{{recipe}}.txt",
    log:
        f"{OUT}/logs/download_backbone/{{recipe}}.log",
    benchmark:
        f"{OUT}/benchmarks/download_backbone/{{recipe}}.tsv"
    priority: 10
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=lambda w: job(None, recipe=CONFIG.features[w.recipe]),
    shell:
        "{params.run} download_weights {params.job:q} --log {log:q} --receipt {output.receipt:q}"
