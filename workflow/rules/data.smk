# Photos, captions, words and splits.
#
# A data set's files are inputs where a job makes them. The user's own count by their content, which
# is part of `job`, and their paths are parameters.


rule generate_demo:
    """Draw the demo's scenes into archives like COCO's."""
    input:
        check=MACHINE_CHECK,
    output:
        archives=expand(f"{OUT}/generated/{{archive}}", archive=catalogue.COCO_ARCHIVES),
    log:
        f"{OUT}/logs/generate_demo.log",
    benchmark:
        f"{OUT}/benchmarks/generate_demo.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=lambda w: job("generate_demo", limit=CONFIG.data.limit),
    shell:
        "{params.run} generate_demo {params.job:q} --log {log:q} --archives {output.archives:q}"


rule list_images:
    """Find every photo and check that it decodes."""
    input:
        check=MACHINE_CHECK,
        index=lambda w: DATA.made_index(w.part),
        photos=lambda w: DATA.made_photos(w.part),
    output:
        images=f"{OUT}/{{part}}images.jsonl",
    log:
        f"{OUT}/{{part}}logs/list_images.log",
    benchmark:
        f"{OUT}/{{part}}benchmarks/list_images.tsv"
    conda:
        ENVIRONMENT
    threads: CONFIG.threads
    resources:
        mem_mb=growing(4000 * DATA.scale),
        runtime=growing(60),
    params:
        run=RUN,
        job=DATA.list_images_job,
        data=untracked(DATA.settings),
        roots=lambda w: DATA.roots(w.part),
        index=untracked(lambda w: DATA.index(w.part)),
        things=untracked(lambda w: DATA.orienting_masks("things")),
        stuff=untracked(lambda w: DATA.orienting_masks("stuff")),
    shell:
        "{params.run} list_images {params.job:q} --log {log:q} --data {params.data:q}"
        " --index {params.index:q} --roots {params.roots:q} --things {params.things:q}"
        " --stuff {params.stuff:q} --images {output.images:q}"


rule split_captions:
    """Karpathy's split, or the user's own."""
    input:
        raw=lambda w: DATA.made("captions"),
        images=f"{OUT}/images.jsonl",
    output:
        captions=f"{OUT}/captions.jsonl",
    log:
        f"{OUT}/logs/split_captions.log",
    benchmark:
        f"{OUT}/benchmarks/split_captions.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(10),
    params:
        run=RUN,
        job=DATA.split_captions_job,
        raw=untracked(lambda w: DATA.files("captions")),
        data=untracked(DATA.settings),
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
    shell:
        "{params.run} build_vocabulary {params.job:q} --log {log:q} --captions {input.captions:q}"
        " --vocabulary {output.vocabulary:q}"


rule read_masks:
    """Convert the data set's own annotations of things or stuff to regions."""
    input:
        annotations=lambda w: DATA.made(w.kind),
        images=f"{OUT}/{{part}}images.jsonl",
    output:
        masks=f"{OUT}/{{part}}masks/{{kind}}.jsonl",
    log:
        f"{OUT}/{{part}}logs/read_masks/{{kind}}.log",
    benchmark:
        f"{OUT}/{{part}}benchmarks/read_masks/{{kind}}.tsv"
    priority: 5
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(8000),
        runtime=growing(30),
    params:
        run=RUN,
        job=DATA.read_masks_job,
        annotations=untracked(lambda w: DATA.masks(w.kind)),
        data=untracked(DATA.settings),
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
        annotations=lambda w: DATA.made("stuff"),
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
        job=DATA.split_unseen_job,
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
