# The two stages of training, for each method and seed.


rule train_xe:
    """Train by cross-entropy."""
    input:
        captions=f"{OUT}/captions.jsonl",
        vocabulary=f"{OUT}/vocabulary.json",
        stores=stores,
        start=lambda w: METHODS[w.method].xe.start_from or [],
    output:
        model=f"{OUT}/models/{{method}}/seed{{seed}}/xe.safetensors",
        history=f"{OUT}/models/{{method}}/seed{{seed}}/xe.history.csv",
    log:
        f"{OUT}/logs/train_xe/{{method}}/seed{{seed}}.log",
    benchmark:
        f"{OUT}/benchmarks/train_xe/{{method}}/seed{{seed}}.tsv"
    conda:
        ENVIRONMENT
    threads: CONFIG.threads
    resources:
        mem_mb=growing(14000 * SCALE),
        runtime=growing(720 * SCALE),
        gpu=GPUS,
    params:
        job=lambda w: train_job("xe", w, architecture=architecture(w)),
        call=call(curves=lambda w: f"{OUT}/tensorboard/{w.method}/seed{w.seed}/xe"),
    shell:
        "{params.call} train_xe {params.job:q} {log:q}"


rule train_scst:
    """Go on by self-critical training on CIDEr."""
    input:
        start=f"{OUT}/models/{{method}}/seed{{seed}}/xe.safetensors",
        captions=f"{OUT}/captions.jsonl",
        stores=stores,
    output:
        model=f"{OUT}/models/{{method}}/seed{{seed}}/scst.safetensors",
        history=f"{OUT}/models/{{method}}/seed{{seed}}/scst.history.csv",
    log:
        f"{OUT}/logs/train_scst/{{method}}/seed{{seed}}.log",
    benchmark:
        f"{OUT}/benchmarks/train_scst/{{method}}/seed{{seed}}.tsv"
    conda:
        ENVIRONMENT
    threads: CONFIG.threads
    resources:
        mem_mb=growing(14000 * SCALE),
        runtime=growing(1440 * SCALE),
        gpu=GPUS,
    params:
        job=lambda w: train_job("scst", w),
        call=call(curves=lambda w: f"{OUT}/tensorboard/{w.method}/seed{w.seed}/scst"),
    shell:
        "{params.call} train_scst {params.job:q} {log:q}"
