# Photos, captions, words and splits.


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
        job=job("generate_demo", limit=DATA.limit),
        call=call(),
    shell:
        "{params.call} generate_demo {params.job:q} {log:q}"


rule list_images:
    """Find every photo and check that it decodes."""
    input:
        check=MACHINE_CHECK,
        files=listing_inputs,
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
        mem_mb=growing(4000 * SCALE),
        runtime=growing(60),
    params:
        job=lambda w: job(
            "list_images",
            READER,
            source=SOURCE,
            limit=None if w.part else DATA.limit,
            skip_bad=DATA.skip_bad_photos,
            depends=[PHOTO_DIGEST, any(OWN_MASKS.values())],
        ),
        call=call(
            index=lambda w: index_file(w.part),
            roots=lambda w: photo_roots(w.part),
            holdout=DATA.holdout,
            annotations=OWN_MASKS,
        ),
    shell:
        "{params.call} list_images {params.job:q} {log:q}"


rule split_captions:
    """Karpathy's split, or the user's own."""
    input:
        raw=files_for("captions")[0],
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
        job=job("split_captions", READER, source=SOURCE, limit=DATA.limit, holdout=DATA.holdout),
        call=call(),
    shell:
        "{params.call} split_captions {params.job:q} {log:q}"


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
        job=job("build_vocabulary", min_count=CONFIG.vocabulary.min_count),
        call=call(),
    shell:
        "{params.call} build_vocabulary {params.job:q} {log:q}"


rule read_masks:
    """Convert the data set's own annotations of things or stuff to regions."""
    input:
        annotations=lambda w: annotation_files(w.kind),
        images=f"{OUT}/{{part}}images.jsonl",
    output:
        masks=f"{OUT}/{{part}}masks/{{kind}}.jsonl",
    log:
        f"{OUT}/{{part}}logs/read_masks/{{kind}}.log",
    benchmark:
        f"{OUT}/{{part}}benchmarks/read_masks/{{kind}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(8000),
        runtime=growing(30),
    params:
        job=lambda w: job("read_masks", READER, source=SOURCE, kind=w.kind),
        call=call(),
    shell:
        "{params.call} read_masks {params.job:q} {log:q}"


rule split_dense:
    """Pick the photos in which two boxes overlap heavily."""
    input:
        regions=dense_inputs,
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
        job=job("split_dense", iou=CONFIG.dense.iou),
        call=call(),
    shell:
        "{params.call} split_dense {params.job:q} {log:q}"


rule split_unseen:
    """Pick the photos that no public COCO segmenter was trained on."""
    input:
        annotations=lambda w: annotation_files("stuff"),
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
        job=job("split_unseen"),
        call=call(),
    shell:
        "{params.call} split_unseen {params.job:q} {log:q}"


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
        job=job("summarise"),
        call=call(),
    shell:
        "{params.call} summarise {params.job:q} {log:q}"
