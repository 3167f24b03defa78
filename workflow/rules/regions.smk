# From pixels to regions, and from regions to features.


rule fit_light:
    """Fit the `light` segmenter's heads to the data set's masks, and report their held-out quality."""
    input:
        files=listing_inputs,
        things=lambda w: annotation_files("things"),
        stuff=files_for("stuff"),
        weights=f"{OUT}/downloads/segmenters/{{segmenter}}.txt",
    output:
        heads=f"{OUT}/segmenters/{{segmenter}}/heads.safetensors",
        quality=f"{OUT}/segmenters/{{segmenter}}/quality.json",
    log:
        f"{OUT}/logs/fit_light/{{segmenter}}.log",
    benchmark:
        f"{OUT}/benchmarks/fit_light/{{segmenter}}.tsv"
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        mem_mb=growing(12000),
        runtime=growing(60),
        gpu=GPUS,
    params:
        job=lambda w: job(
            "fit_light",
            READER,
            source=SOURCE,
            holdout=DATA.holdout,
            encoder=segmenter_settings(w).encoder,
            encoder_size=segmenter_settings(w).encoder_size,
            settings=CONFIG.fit_light,
            precision=CONFIG.precision,
            depends=[PHOTO_DIGEST, SPLIT_DIGEST],
        ),
        call=call(index=index_file(), roots=photo_roots()),
    shell:
        "{params.call} fit_light {params.job:q} {log:q}"


rule segment:
    """Find things, stuff or both in one shard of the photos."""
    input:
        unpack(segment_inputs),
    output:
        regions=f"{OUT}/{{part}}regions/{{segmenter}}/{{shard}}.jsonl",
    log:
        f"{OUT}/{{part}}logs/segment/{{segmenter}}/{{shard}}.log",
    benchmark:
        f"{OUT}/{{part}}benchmarks/segment/{{segmenter}}/{{shard}}.tsv"
    conda:
        ENVIRONMENT
    threads: CONFIG.threads
    resources:
        mem_mb=growing(4000),
        runtime=growing(120 if GPUS else 720 * SCALE),
        gpu=GPUS,
    params:
        job=segment_job,
        call=call(),
    shell:
        "{params.call} segment {params.job:q} {log:q}"


rule merge_stuff:
    """Merge stuff classes into their 15 parents."""
    input:
        regions=f"{OUT}/{{part}}regions/{{segmenter}}/{{shard}}.jsonl",
    output:
        merged=f"{OUT}/{{part}}regions/{{segmenter}}/merged/{{shard}}.jsonl",
    log:
        f"{OUT}/{{part}}logs/merge_stuff/{{segmenter}}/{{shard}}.log",
    benchmark:
        f"{OUT}/{{part}}benchmarks/merge_stuff/{{segmenter}}/{{shard}}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=job("merge_stuff", min_area=CONFIG.regions.min_stuff_area),
        call=call(),
    shell:
        "{params.call} merge_stuff {params.job:q} {log:q}"


rule extract_features:
    """Pool a backbone's features under one shard's things, stuff or grid."""
    input:
        unpack(feature_regions),
        images=f"{OUT}/{{part}}images.jsonl",
        weights=network_inputs,
        check=f"{OUT}/checks/backbones/{{recipe}}.txt",
    output:
        store=directory(f"{OUT}/{{part}}features/{{recipe}}/{{kind}}/{{shard}}.zarr"),
    log:
        f"{OUT}/{{part}}logs/extract_features/{{recipe}}/{{kind}}/{{shard}}.log",
    benchmark:
        f"{OUT}/{{part}}benchmarks/extract_features/{{recipe}}/{{kind}}/{{shard}}.tsv"
    conda:
        ENVIRONMENT
    threads: CONFIG.threads
    resources:
        mem_mb=lambda w, attempt: attempt * (6000 if w.kind == "grid" else 3000),
        runtime=growing(30 if GPUS else 240 * SCALE),
        gpu=GPUS,
    params:
        job=lambda w: job(
            "extract_features",
            recipe=CONFIG.features[w.recipe],
            kind=w.kind,
            shard=[int(w.shard), len(SHARDS)],
            precision=CONFIG.precision,
        ),
        call=call(),
    shell:
        "{params.call} extract_features {params.job:q} {log:q}"
