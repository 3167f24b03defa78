# Photos, captions, words and splits.
#
# A data set's files are inputs where a job makes them. The user's own count by their content, which
# is part of `job`, and their paths are parameters.


rule generate_demo:
    """Draw the demo's scenes into archives like COCO's."""
    input:
        check=MACHINE_CHECK,
    output:
        archives=[f"{SOURCE}/generated/{archive}" for archive in catalogue.COCO_ARCHIVES],
    log:
        f"{SOURCE}/logs/generate_demo.log",
    benchmark:
        f"{SOURCE}/benchmarks/generate_demo.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=lambda w: job("generate_demo", limit=source(w).data.limit),
    shell:
        "{params.run} generate_demo {params.job:q} --log {log:q} --archives {output.archives:q}"


rule list_images:
    """Find every photo and check that it decodes."""
    input:
        check=MACHINE_CHECK,
        index=lambda w: source(w).made_index(w.part),
        photos=lambda w: source(w).made_photos(w.part),
    output:
        images=f"{SOURCE}/{{part}}images.jsonl",
    log:
        f"{SOURCE}/{{part}}logs/list_images.log",
    benchmark:
        f"{SOURCE}/{{part}}benchmarks/list_images.tsv"
    conda:
        ENVIRONMENT
    threads: CONFIG.threads
    resources:
        mem_mb=growing(4000 * DATA.scale),
        runtime=growing(60),
    params:
        run=RUN,
        job=lambda w: source(w).list_images_job(w),
        data=untracked(lambda w: source(w).settings),
        roots=lambda w: source(w).roots(w.part),
        index=untracked(lambda w: source(w).index(w.part)),
        things=untracked(lambda w: source(w).orienting_masks("things")),
        stuff=untracked(lambda w: source(w).orienting_masks("stuff")),
    shell:
        "{params.run} list_images {params.job:q} --log {log:q} --data {params.data:q}"
        " --index {params.index:q} --roots {params.roots:q} --things {params.things:q}"
        " --stuff {params.stuff:q} --images {output.images:q}"


rule split_captions:
    """Karpathy's split, or the user's own."""
    input:
        raw=lambda w: source(w).made("captions"),
        images=f"{SOURCE}/images.jsonl",
    output:
        captions=f"{SOURCE}/captions.jsonl",
    log:
        f"{SOURCE}/logs/split_captions.log",
    benchmark:
        f"{SOURCE}/benchmarks/split_captions.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(10),
    params:
        run=RUN,
        job=lambda w: source(w).split_captions_job(w),
        raw=untracked(lambda w: source(w).files("captions")),
        data=untracked(lambda w: source(w).settings),
    shell:
        "{params.run} split_captions {params.job:q} --log {log:q} --data {params.data:q}"
        " --raw {params.raw:q} --images {input.images:q} --captions {output.captions:q}"


rule build_vocabulary:
    """Keep the common words of the training captions."""
    input:
        captions=f"{OUT}/captions.jsonl",
    output:
        vocabulary=f"{OUT}/vocabulary.json",
    log:
        f"{OUT}/logs/build_vocabulary.log",
    benchmark:
        f"{OUT}/benchmarks/build_vocabulary.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(1000),
        runtime=growing(10),
    params:
        run=RUN,
        job=lambda w: job("build_vocabulary", min_count=CONFIG.vocabulary.min_count),
        from_nothing=untracked(RESULTS.from_nothing),
    shell:
        "{params.run} build_vocabulary {params.job:q} --log {log:q} --captions {input.captions:q}"
        " --from-nothing {params.from_nothing} --vocabulary {output.vocabulary:q}"


rule read_masks:
    """Convert the data set's own annotations of things or stuff to regions."""
    input:
        annotations=lambda w: source(w).made(w.kind),
        images=f"{SOURCE}/{{part}}images.jsonl",
    output:
        masks=f"{SOURCE}/{{part}}masks/{{kind}}.jsonl",
    log:
        f"{SOURCE}/{{part}}logs/read_masks/{{kind}}.log",
    benchmark:
        f"{SOURCE}/{{part}}benchmarks/read_masks/{{kind}}.tsv"
    priority: 5
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(8000),
        runtime=growing(30),
    params:
        run=RUN,
        job=lambda w: source(w).read_masks_job(w),
        annotations=untracked(lambda w: source(w).masks(w.kind)),
        data=untracked(lambda w: source(w).settings),
    shell:
        "{params.run} read_masks {params.job:q} --log {log:q} --data {params.data:q}"
        " --annotations {params.annotations:q} --images {input.images:q} --masks {output.masks:q}"


rule split_dense:
    """Pick the photos in which two boxes overlap heavily."""
    input:
        regions=FEATURES.dense_regions,
    output:
        dense=f"{OUT}/dense.json",
    log:
        f"{OUT}/logs/split_dense.log",
    benchmark:
        f"{OUT}/benchmarks/split_dense.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(1000),
        runtime=growing(10),
    params:
        run=RUN,
        job=lambda w: job("split_dense", iou=CONFIG.dense.iou),
    shell:
        "{params.run} split_dense {params.job:q} --log {log:q} --regions {input.regions:q}"
        " --dense {output.dense:q}"


rule split_unseen:
    """Pick the photos that no public COCO segmenter was trained on."""
    input:
        annotations=lambda w: DATA.alone("The unseen split").made("stuff"),
    output:
        subset=f"{OUT}/unseen.json",
    log:
        f"{OUT}/logs/split_unseen.log",
    benchmark:
        f"{OUT}/benchmarks/split_unseen.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=lambda w: DATA.split_unseen_job(w),
        annotations=untracked(lambda w: DATA.masks("stuff")),
    shell:
        "{params.run} split_unseen {params.job:q} --log {log:q}"
        " --annotations {params.annotations:q} --subset {output.subset:q}"


rule summarise:
    """Print the counts of photos and words beside the paper's."""
    input:
        images=f"{OUT}/images.jsonl",
        captions=f"{OUT}/captions.jsonl",
        vocabulary=f"{OUT}/vocabulary.json",
        dense=f"{OUT}/dense.json",
    output:
        summary=f"{OUT}/summary.csv",
    log:
        f"{OUT}/logs/summarise.log",
    benchmark:
        f"{OUT}/benchmarks/summarise.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=lambda w: job("summarise"),
    shell:
        "{params.run} summarise {params.job:q} --log {log:q} --images {input.images:q}"
        " --captions {input.captions:q} --vocabulary {input.vocabulary:q} --dense {input.dense:q}"
        " --summary {output.summary:q}"
