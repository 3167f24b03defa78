# All that needs the network. These are local rules, so compute nodes can be offline.


rule download:
    """Fetch an archive from its official site or the mirror."""
    input:
        check=MACHINE_CHECK,
    output:
        archive=f"{OUT}/downloads/{{link,archives|index}}/{{archive}}",
    log:
        f"{OUT}/logs/download/{{link}}/{{archive}}.log",
    benchmark:
        f"{OUT}/benchmarks/download/{{link}}/{{archive}}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=download_job,
        call=call(remote=lambda w: REMOTES[w.archive], store=STORE),
    shell:
        "{params.call} download {params.job:q} {log:q}"


rule download_photos:
    """Fetch a subset of COCO photo by photo."""
    input:
        check=MACHINE_CHECK,
        wait=[] if in_place("captions") else index_file(),
    output:
        receipt=f"{OUT}/downloads/photos.txt",
    log:
        f"{OUT}/logs/download_photos.log",
    benchmark:
        f"{OUT}/benchmarks/download_photos.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=job(None, limit=DATA.limit),
        call=call(index=index_file(), base=catalogue.COCO_URL, folder=SINGLE_PHOTOS),
    shell:
        "{params.call} download_photos {params.job:q} {log:q}"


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
        job=lambda w: job(None, names=weight_names(w)),
        call=call(),
    shell:
        "{params.call} download_weights {params.job:q} {log:q}"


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
        job=lambda w: job(None, recipe=CONFIG.features[w.recipe]),
        call=call(),
    shell:
        "{params.call} download_weights {params.job:q} {log:q}"
