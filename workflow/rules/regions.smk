# From pixels to regions, and from regions to features.
#
# Regions have priority, so that one pass of a backbone finds all kinds of them ready.


rule fit_light:
    """Fit the `light` segmenter's heads to the data set's masks, and measure them."""
    input:
        index=lambda w: DATA.alone("heads: fit").made_index(),
        photos=lambda w: DATA.made_photos(),
        masks=lambda w: DATA.made("things", "stuff"),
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
        run=RUN,
        job=FEATURES.fit_light_job,
        device=DEVICE,
        data=untracked(lambda w: DATA.settings),
        roots=untracked(lambda w: DATA.roots()),
        index=untracked(lambda w: DATA.index()),
        things=untracked(lambda w: DATA.masks("things")),
        stuff=untracked(lambda w: DATA.files("stuff")),
    shell:
        "{params.run} fit_light {params.job:q} --log {log:q} --data {params.data:q}"
        " --index {params.index:q} --roots {params.roots:q} --things {params.things:q}"
        " --stuff {params.stuff:q} --heads {output.heads:q} --quality {output.quality:q}"
        " --device {params.device:q}"


rule segment:
    """Find things, stuff or both in one shard of the photos."""
    input:
        images=f"{OUT}/{{part}}images.jsonl",
        network=FEATURES.segment_needs,
        masks=FEATURES.segment_masks,
    output:
        regions=f"{OUT}/{{part}}regions/{{segmenter}}/{{shard}}.jsonl",
    log:
        f"{OUT}/{{part}}logs/segment/{{segmenter}}/{{shard}}.log",
    benchmark:
        f"{OUT}/{{part}}benchmarks/segment/{{segmenter}}/{{shard}}.tsv"
    priority: 5
    conda:
        ENVIRONMENT
    threads: CONFIG.threads
    resources:
        mem_mb=growing(4000),
        runtime=minutes(120 if GPUS else 720 * DATA.scale),
        gpu=GPUS,
    params:
        run=RUN,
        job=FEATURES.segment_job,
        device=DEVICE,
    shell:
        "{params.run} segment {params.job:q} --log {log:q} --images {input.images:q}"
        " --masks {input.masks:q} --regions {output.regions:q} --device {params.device:q}"


rule merge_stuff:
    """Merge stuff classes into their 15 parents."""
    input:
        regions=f"{OUT}/{{part}}regions/{{segmenter}}/{{shard}}.jsonl",
    output:
        merged=f"{OUT}/{{part}}regions/{{segmenter}}/merged{{area}}/{{shard}}.jsonl",
    log:
        f"{OUT}/{{part}}logs/merge_stuff/{{segmenter}}{{area}}/{{shard}}.log",
    benchmark:
        f"{OUT}/{{part}}benchmarks/merge_stuff/{{segmenter}}{{area}}/{{shard}}.tsv"
    priority: 5
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=FEATURES.merge_stuff_job,
    shell:
        "{params.run} merge_stuff {params.job:q} --log {log:q} --regions {input.regions:q}"
        " --merged {output.merged:q}"


rule extract_features:
    """Pool a backbone's features under one shard's things, stuff or grid."""
    input:
        images=f"{OUT}/{{part}}images.jsonl",
        regions=FEATURES.feature_regions,
        check=f"{OUT}/checks/backbones/{{recipe}}.txt",
    output:
        store=directory(f"{OUT}/{{part}}features/{{recipe}}{{by}}/{{kind}}/{{shard}}.zarr"),
    log:
        f"{OUT}/{{part}}logs/extract_features/{{recipe}}{{by}}/{{kind}}/{{shard}}.log",
    benchmark:
        f"{OUT}/{{part}}benchmarks/extract_features/{{recipe}}{{by}}/{{kind}}/{{shard}}.tsv"
    conda:
        ENVIRONMENT
    threads: CONFIG.threads
    resources:
        mem_mb=growing(lambda w: 6000 if w.kind == "grid" else 3000),
        runtime=growing(30 if GPUS else 240 * DATA.scale),
        gpu=GPUS,
    params:
        run=RUN,
        job=FEATURES.extract_features_job,
        device=DEVICE,
        others=untracked(FEATURES.other_kinds),
    shell:
        "{params.run} extract_features {params.job:q} --log {log:q} --images {input.images:q}"
        " --regions {input.regions:q} --others {params.others:q} --store {output.store:q}"
        " --device {params.device:q}"


rule import_features:
    """Take other people's bottom-up features as a store, and their boxes as its regions."""
    input:
        images=f"{OUT}/{{part}}images.jsonl",
    output:
        store=directory(f"{OUT}/{{part}}features/{{recipe}}/things/imported.zarr"),
        regions=f"{OUT}/{{part}}regions/{{recipe}}.imported/imported.jsonl",
    log:
        f"{OUT}/{{part}}logs/import_features/{{recipe}}.log",
    benchmark:
        f"{OUT}/{{part}}benchmarks/import_features/{{recipe}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(2000),
        runtime=growing(120),
    params:
        run=RUN,
        job=FEATURES.import_features_job,
        files=untracked(FEATURES.imported_files),
    shell:
        "{params.run} import_features {params.job:q} --log {log:q} --files {params.files:q}"
        " --images {input.images:q} --store {output.store:q} --regions {output.regions:q}"
