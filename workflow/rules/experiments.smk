# Rows that are not trained by themselves: ensembles and outside results. And a sweep's choice.


rule combine_models:
    """Make one model of an ensemble's members."""
    input:
        members=RESULTS.members,
    output:
        model=f"{OUT}/models/{{method}}/seed0/combined/{{objective}}.safetensors",
    log:
        f"{OUT}/logs/combine_models/{{method}}/{{objective}}.log",
    benchmark:
        f"{OUT}/benchmarks/combine_models/{{method}}/{{objective}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(6000),
        runtime=growing(10),
    params:
        run=RUN,
        job=lambda w: RESULTS.model_job("combine_models", w),
    shell:
        "{params.run} combine_models {params.job:q} --log {log:q} --members {input.members:q}"
        " --model {output.model:q}"


rule read_outside:
    """Match another system's captions to the test photos."""
    input:
        captions=f"{OUT}/captions.jsonl",
    output:
        predictions=f"{OUT}/predictions/{{method}}/seed{{seed}}/outside.test.json",
    log:
        f"{OUT}/logs/read_outside/{{method}}/seed{{seed}}.log",
    benchmark:
        f"{OUT}/benchmarks/read_outside/{{method}}/seed{{seed}}.tsv"
    priority: 5
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(10),
    params:
        run=RUN,
        job=RESULTS.read_outside_job,
        results=untracked(RESULTS.outside_file),
    shell:
        "{params.run} read_outside {params.job:q} --log {log:q} --results {params.results:q}"
        " --captions {input.captions:q} --predictions {output.predictions:q}"


rule choose:
    """Choose a sweep's best point on validation, and draw the score against the value."""
    input:
        scores=lambda w: RESULTS.each_run("scores", "val.jsonl", RESULTS.sweep_rows(w.sweep)),
    output:
        table=report(f"{OUT}/sweep_{{sweep}}.csv", category="Tables"),
        figures=[f"{OUT}/figures/sweep_{{sweep}}.{ending}" for ending in ("png", "pdf")],
    log:
        f"{OUT}/logs/choose/{{sweep}}.log",
    benchmark:
        f"{OUT}/benchmarks/choose/{{sweep}}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=RESULTS.choose_job,
    shell:
        "{params.run} choose {params.job:q} --log {log:q} --scores {input.scores:q}"
        " --table {output.table:q} --figures {output.figures:q}"


rule take_chosen:
    """Copy a file of the chosen point: its scores for a claim, or its model."""
    input:
        table=f"{OUT}/sweep_{{sweep}}.csv",
        candidates=RESULTS.candidates,
    output:
        chosen=f"{OUT}/sweeps/{{sweep}}/{{folder,[a-z]+}}/seed{{seed}}/{{objective}}.{{ending}}",
    log:
        f"{OUT}/logs/take_chosen/{{sweep}}/{{folder}}/seed{{seed}}/{{objective}}.{{ending}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=lambda w: job("take_chosen", objective=w.objective),
    shell:
        "{params.run} take_chosen {params.job:q} --log {log:q} --table {input.table:q}"
        " --candidates {input.candidates:q} --chosen {output.chosen:q}"
