# The two objectives of training, for each method and seed.
# Each of a job's devices has a process, with its own threads and its own copy of the features.


rule train_xe:
    """Train by cross-entropy."""
    input:
        captions=f"{OUT}/captions.jsonl",
        vocabulary=f"{OUT}/vocabulary.json",
        stores=RESULTS.stores,
        start=RESULTS.trained_first,
        matches=RESULTS.matches,
    output:
        model=f"{OUT}/models/{{method}}/seed{{seed}}/trained/xe.safetensors",
        history=f"{OUT}/models/{{method}}/seed{{seed}}/xe.history.csv",
    log:
        f"{OUT}/logs/train_xe/{{method}}/seed{{seed}}.log",
    benchmark:
        f"{OUT}/benchmarks/train_xe/{{method}}/seed{{seed}}.tsv"
    conda:
        ENVIRONMENT
    threads: CONFIG.threads * CONFIG.devices
    resources:
        mem_mb=growing(14000 * DATA.scale * CONFIG.devices),
        runtime=minutes(720 * DATA.scale),
        gpu=GPUS * CONFIG.devices,
        nodes=1,
    params:
        run=RUN,
        job=RESULTS.train_xe_job,
        start=untracked(RESULTS.start_from),
        device=DEVICE,
        devices=untracked(CONFIG.devices),
        save_seconds=untracked(CONFIG.save_seconds),
        curves=f"{OUT}/tensorboard/{{method}}/seed{{seed}}/xe",
    shell:
        "{params.run} train_xe {params.job:q} --log {log:q} --captions {input.captions:q}"
        " --vocabulary {input.vocabulary:q} --stores {input.stores:q} --start {params.start:q}"
        " --model {output.model:q} --history {output.history:q} --curves {params.curves:q}"
        " --save-seconds {params.save_seconds:q} --device {params.device:q}"
        " --devices {params.devices:q} --matches {input.matches:q}"


rule train_scst:
    """Go on by self-critical training on CIDEr."""
    input:
        start=RESULTS.xe_weights,
        captions=f"{OUT}/captions.jsonl",
        stores=RESULTS.stores,
    output:
        model=f"{OUT}/models/{{method}}/seed{{seed}}/trained/scst.safetensors",
        history=f"{OUT}/models/{{method}}/seed{{seed}}/scst.history.csv",
    log:
        f"{OUT}/logs/train_scst/{{method}}/seed{{seed}}.log",
    benchmark:
        f"{OUT}/benchmarks/train_scst/{{method}}/seed{{seed}}.tsv"
    conda:
        ENVIRONMENT
    threads: CONFIG.threads * CONFIG.devices
    resources:
        mem_mb=growing(14000 * DATA.scale * CONFIG.devices),
        runtime=minutes(1440 * DATA.scale),
        gpu=GPUS * CONFIG.devices,
        nodes=1,
    params:
        run=RUN,
        job=RESULTS.train_scst_job,
        device=DEVICE,
        devices=untracked(CONFIG.devices),
        save_seconds=untracked(CONFIG.save_seconds),
        curves=f"{OUT}/tensorboard/{{method}}/seed{{seed}}/scst",
    shell:
        "{params.run} train_scst {params.job:q} --log {log:q} --start {input.start:q}"
        " --captions {input.captions:q} --stores {input.stores:q} --model {output.model:q}"
        " --history {output.history:q} --curves {params.curves:q}"
        " --save-seconds {params.save_seconds:q} --device {params.device:q}"
        " --devices {params.devices:q}"
