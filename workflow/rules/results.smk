# Captions, their scores, and the tables.


rule stamp_model:
    """Add a method's decoding settings to its trained weights, which makes the model file."""
    input:
        trained=RESULTS.unstamped,
    output:
        model=f"{OUT}/models/{{method}}/seed{{seed}}/{{objective}}.safetensors",
    log:
        f"{OUT}/logs/stamp_model/{{method}}/seed{{seed}}/{{objective}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=RESULTS.stamp_model_job,
        trained=untracked(lambda w: RESULTS.unstamped(w) or RESULTS.start_from(w)),
    shell:
        "{params.run} stamp_model {params.job:q} --log {log:q} --trained {params.trained:q}"
        " --model {output.model:q}"


rule predict:
    """Caption one split by beam search."""
    input:
        model=f"{OUT}/models/{{method}}/seed{{seed}}/{{objective}}.safetensors",
        captions=RESULTS.captions_to_write,
        stores=RESULTS.stores,
    output:
        predictions=f"{OUT}/predictions/{{method}}/seed{{seed}}/{{objective}}.{{split}}.json",
        attention=f"{OUT}/predictions/{{method}}/seed{{seed}}/{{objective}}.{{split}}.attention.jsonl",
    log:
        f"{OUT}/logs/predict/{{method}}/seed{{seed}}/{{objective}}.{{split}}.log",
    benchmark:
        f"{OUT}/benchmarks/predict/{{method}}/seed{{seed}}/{{objective}}.{{split}}.tsv"
    wildcard_constraints:
        split="val|test|val2014|test2014",
        objective="start|xe|scst",
    conda:
        ENVIRONMENT
    threads: CONFIG.threads
    resources:
        mem_mb=growing(6000 * DATA.scale),
        runtime=growing(60),
        gpu=GPUS,
    params:
        run=RUN,
        job=RESULTS.predict_job,
        device=DEVICE,
    shell:
        "{params.run} predict {params.job:q} --log {log:q} --model {input.model:q}"
        " --captions {input.captions:q} --stores {input.stores:q}"
        " --predictions {output.predictions:q} --attention {output.attention:q}"
        " --device {params.device:q}"


rule score:
    """Score predictions with COCO's official scorers."""
    input:
        predictions=f"{OUT}/predictions/{{method}}/seed{{seed}}/{{objective}}.{{split}}.json",
        captions=f"{OUT}/captions.jsonl",
    output:
        scores=f"{OUT}/scores/{{method}}/seed{{seed}}/{{objective}}.{{split,val|test}}.jsonl",
    log:
        f"{OUT}/logs/score/{{method}}/seed{{seed}}/{{objective}}.{{split}}.log",
    benchmark:
        f"{OUT}/benchmarks/score/{{method}}/seed{{seed}}/{{objective}}.{{split}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(15),
    params:
        run=RUN,
        job=lambda w: job("score", split=w.split),
    shell:
        "{params.run} score {params.job:q} --log {log:q} --predictions {input.predictions:q}"
        " --captions {input.captions:q} --scores {output.scores:q}"


rule score_subset:
    """Score the dense or the unseen test photos by themselves."""
    input:
        test=f"{OUT}/scores/{{method}}/seed{{seed}}/{{objective}}.test.jsonl",
        subset=f"{OUT}/{{subset}}.json",
    output:
        scores=f"{OUT}/scores/{{method}}/seed{{seed}}/{{objective}}.{{subset,dense|unseen}}.jsonl",
    log:
        f"{OUT}/logs/score_subset/{{method}}/seed{{seed}}/{{objective}}.{{subset}}.log",
    benchmark:
        f"{OUT}/benchmarks/score_subset/{{method}}/seed{{seed}}/{{objective}}.{{subset}}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=lambda w: job("score_subset"),
    shell:
        "{params.run} score_subset {params.job:q} --log {log:q} --test {input.test:q}"
        " --subset {input.subset:q} --scores {output.scores:q}"


rule score_metric:
    """Score the same captions with a metric from outside."""
    input:
        scores=f"{OUT}/scores/{{method}}/seed{{seed}}/{{objective}}.{{split}}.jsonl",
    output:
        measured=f"{OUT}/metrics/{{metric}}/{{method}}/seed{{seed}}/{{objective}}.{{split}}.jsonl",
    log:
        f"{OUT}/logs/score_metric/{{metric}}/{{method}}/seed{{seed}}/{{objective}}.{{split}}.log",
    benchmark:
        f"{OUT}/benchmarks/score_metric/{{metric}}/{{method}}/seed{{seed}}/{{objective}}.{{split}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(lambda w: 9000 if CONFIG.metrics[w.metric].metric == "spice" else 4000),
        runtime=growing(30),
    params:
        run=RUN,
        job=RESULTS.score_metric_job,
    shell:
        "{params.run} score_metric {params.job:q} --log {log:q} --scores {input.scores:q}"
        " --measured {output.measured:q}"


rule tabulate:
    """Table 1 is of the test split and Table 3 of its dense part. Tune on the validation table."""
    input:
        scores=RESULTS.table_scores,
        measured=RESULTS.table_metrics,
        captions=f"{OUT}/captions.jsonl",
        vocabulary=f"{OUT}/vocabulary.json",
        summary=lambda w: f"{OUT}/summary.csv" if w.table == "table3" else [],
    output:
        table=report(f"{OUT}/{{table}}.csv", category="Tables"),
        as_markdown=f"{OUT}/{{table}}.md",
        as_latex=f"{OUT}/{{table}}.tex",
    log:
        f"{OUT}/logs/tabulate/{{table}}.log",
    benchmark:
        f"{OUT}/benchmarks/tabulate/{{table}}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=RESULTS.tabulate_job,
        from_nothing=untracked(RESULTS.from_nothing),
    shell:
        "{params.run} tabulate {params.job:q} --log {log:q} --scores {input.scores:q}"
        " --measured {input.measured:q} --training.from-nothing {params.from_nothing}"
        " --training.captions {input.captions:q} --training.vocabulary {input.vocabulary:q}"
        " --table {output.table:q}"
        " --as-markdown {output.as_markdown:q} --as-latex {output.as_latex:q}"


rule list_submission:
    """List the photos that COCO's test server wants."""
    input:
        index=lambda w: DATA.made(DATA.submission_role(w)),
        images=lambda w: f"{OUT}/{'test2014/' if w.split== 'test2014' else ''}images.jsonl",
    output:
        captions=f"{OUT}/submission/{{split}}.jsonl",
    log:
        f"{OUT}/logs/list_submission/{{split}}.log",
    benchmark:
        f"{OUT}/benchmarks/list_submission/{{split}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(10),
    params:
        run=RUN,
        job=lambda w: DATA.list_submission_job(w),
        index=untracked(lambda w: DATA.files(DATA.submission_role(w))),
    shell:
        "{params.run} list_submission {params.job:q} --log {log:q} --index {params.index:q}"
        " --images {input.images:q} --captions {output.captions:q}"


rule pack_submission:
    """Check and pack the captions for COCO's test server (Table 2)."""
    input:
        predictions=RESULTS.submitted_predictions,
        lists=expand(f"{OUT}/submission/{{split}}.jsonl", split=["val2014", "test2014"]),
    output:
        submission=f"{OUT}/submission.zip",
    log:
        f"{OUT}/logs/pack_submission.log",
    benchmark:
        f"{OUT}/benchmarks/pack_submission.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=lambda w: job("pack_submission", method=CONFIG.compare[-1], official=DATA.official),
    shell:
        "{params.run} pack_submission {params.job:q} --log {log:q}"
        " --predictions {input.predictions:q} --lists {input.lists:q}"
        " --submission {output.submission:q}"


rule publish:
    """Copy the active data set's result to the top of `results/`."""
    input:
        result=f"{OUT}/{{file}}",
    output:
        published="results/{file}",
    log:
        f"{OUT}/logs/publish/{{file}}.log",
    benchmark:
        f"{OUT}/benchmarks/publish/{{file}}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=job(None, depends=CONFIG.name),
    shell:
        "{params.run} publish {params.job:q} --log {log:q} --result {input.result:q}"
        " --published {output.published:q}"
