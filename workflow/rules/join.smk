# The sources of a join as one data set, and each source's own scores.


rule join_images:
    """List the photos of all sources."""
    input:
        parts=DATA.parts("images.jsonl"),
    output:
        images=f"{OUT}/images.jsonl",
    log:
        f"{OUT}/logs/join_images.log",
    benchmark:
        f"{OUT}/benchmarks/join_images.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(10),
    params:
        run=RUN,
        job=lambda w: job("join_images", sources=DATA.having()),
    shell:
        "{params.run} join_images {params.job:q} --log {log:q} --parts {input.parts:q}"
        " --images {output.images:q}"


rule join_captions:
    """Join the sources split by split."""
    input:
        parts=DATA.parts("captions.jsonl"),
        images=f"{OUT}/images.jsonl",
    output:
        captions=f"{OUT}/captions.jsonl",
    log:
        f"{OUT}/logs/join_captions.log",
    benchmark:
        f"{OUT}/benchmarks/join_captions.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(10),
    params:
        run=RUN,
        job=DATA.join_captions_job,
    shell:
        "{params.run} join_captions {params.job:q} --log {log:q} --parts {input.parts:q}"
        " --images {input.images:q}"
        " --captions {output.captions:q}"


rule join_masks:
    """Join the sources' annotations of things or stuff."""
    input:
        parts=lambda w: DATA.parts(f"masks/{w.kind}.jsonl"),
    output:
        masks=f"{OUT}/masks/{{kind}}.jsonl",
    log:
        f"{OUT}/logs/join_masks/{{kind}}.log",
    benchmark:
        f"{OUT}/benchmarks/join_masks/{{kind}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(10),
    params:
        run=RUN,
        job=lambda w: job("join_masks", sources=DATA.having()),
    shell:
        "{params.run} join_masks {params.job:q} --log {log:q} --parts {input.parts:q}"
        " --masks {output.masks:q}"


rule join_phrases:
    """Join the phrases of the sources that have any."""
    input:
        parts=lambda w: DATA.parts(f"phrases.{w.split}.jsonl", "phrases"),
    output:
        phrases=f"{OUT}/phrases.{{split,train|val|test}}.jsonl",
    log:
        f"{OUT}/logs/join_phrases/{{split}}.log",
    benchmark:
        f"{OUT}/benchmarks/join_phrases/{{split}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(10),
    params:
        run=RUN,
        job=lambda w: job("join_phrases", sources=DATA.having("phrases")),
    shell:
        "{params.run} join_phrases {params.job:q} --log {log:q} --parts {input.parts:q}"
        " --phrases {output.phrases:q}"


rule join_objects:
    """Join the true objects of the sources that know theirs."""
    input:
        parts=lambda w: DATA.parts(f"objects.{w.split}.json", "objects"),
    output:
        objects=f"{OUT}/objects.{{split,val|test}}.json",
    log:
        f"{OUT}/logs/join_objects/{{split}}.log",
    benchmark:
        f"{OUT}/benchmarks/join_objects/{{split}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(10),
    params:
        run=RUN,
        job=lambda w: job("join_objects", sources=DATA.having("objects")),
    shell:
        "{params.run} join_objects {params.job:q} --log {log:q} --parts {input.parts:q}"
        " --objects {output.objects:q}"


rule score_source:
    """Score one source's photos by themselves."""
    input:
        joined=f"{OUT}/scores/{{method}}/seed{{seed}}/{{objective}}.{{split}}.jsonl",
    output:
        scores=f"{OUT}/scores/{{method}}/seed{{seed}}/{{objective}}.{{split,val|test}}.{{source}}.jsonl",
    log:
        f"{OUT}/logs/score_source/{{method}}/seed{{seed}}/{{objective}}.{{split}}.{{source}}.log",
    benchmark:
        f"{OUT}/benchmarks/score_source/{{method}}/seed{{seed}}/{{objective}}.{{split}}.{{source}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(10),
    params:
        run=RUN,
        job=lambda w: job("score_source", source=w.source),
    shell:
        "{params.run} score_source {params.job:q} --log {log:q} --joined {input.joined:q}"
        " --scores {output.scores:q}"
