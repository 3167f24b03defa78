# Captions, their scores, and the tables.


rule predict:
    """Caption one split by beam search."""
    input:
        model=f"{OUT}/models/{{method}}/seed{{seed}}/{{stage}}.safetensors",
        captions=lambda w: (
            f"{OUT}/submission/{w.split}.jsonl" if "2014" in w.split else f"{OUT}/captions.jsonl"
        ),
        stores=stores,
    output:
        predictions=f"{OUT}/predictions/{{method}}/seed{{seed}}/{{stage}}.{{split}}.json",
        attention=f"{OUT}/predictions/{{method}}/seed{{seed}}/{{stage}}.{{split}}.attention.jsonl",
    log:
        f"{OUT}/logs/predict/{{method}}/seed{{seed}}/{{stage}}.{{split}}.log",
    benchmark:
        f"{OUT}/benchmarks/predict/{{method}}/seed{{seed}}/{{stage}}.{{split}}.tsv"
    wildcard_constraints:
        split="val|test|val2014|test2014",
    conda:
        ENVIRONMENT
    threads: CONFIG.threads
    resources:
        mem_mb=growing(6000 * SCALE),
        runtime=growing(60),
        gpu=GPUS,
    params:
        job=lambda w: job(
            "predict",
            model_module(w),
            decoding=METHODS[w.method].decoding,
            split="val" if w.split == "val" else "test",
            precision=CONFIG.precision,
        ),
        call=call(),
    shell:
        "{params.call} predict {params.job:q} {log:q}"


rule score:
    """Score predictions with COCO's official scorers."""
    input:
        predictions=f"{OUT}/predictions/{{method}}/seed{{seed}}/{{stage}}.{{split}}.json",
        captions=f"{OUT}/captions.jsonl",
    output:
        scores=f"{OUT}/scores/{{method}}/seed{{seed}}/{{stage}}.{{split,val|test}}.jsonl",
    log:
        f"{OUT}/logs/score/{{method}}/seed{{seed}}/{{stage}}.{{split}}.log",
    benchmark:
        f"{OUT}/benchmarks/score/{{method}}/seed{{seed}}/{{stage}}.{{split}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(15),
    params:
        job=lambda w: job("score", split=w.split),
        call=call(),
    shell:
        "{params.call} score {params.job:q} {log:q}"


rule score_subset:
    """Score the dense or the unseen test photos by themselves."""
    input:
        test=f"{OUT}/scores/{{method}}/seed{{seed}}/{{stage}}.test.jsonl",
        subset=f"{OUT}/{{subset}}.json",
    output:
        scores=f"{OUT}/scores/{{method}}/seed{{seed}}/{{stage}}.{{subset,dense|unseen}}.jsonl",
    log:
        f"{OUT}/logs/score_subset/{{method}}/seed{{seed}}/{{stage}}.{{subset}}.log",
    benchmark:
        f"{OUT}/benchmarks/score_subset/{{method}}/seed{{seed}}/{{stage}}.{{subset}}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=job("score_subset"),
        call=call(),
    shell:
        "{params.call} score_subset {params.job:q} {log:q}"


rule tabulate:
    """Table 1 is of the test split and Table 3 of its dense part. Tune on the validation table."""
    input:
        scores=table_scores,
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
        job=job("tabulate", dataset=CONFIG.name, whole=WHOLE, rows=ROW_NAMES),
        call=call(),
    shell:
        "{params.call} tabulate {params.job:q} {log:q}"


rule list_submission:
    """List the photos that COCO's test server wants."""
    input:
        index=lambda w: files_for("captions" if w.split == "val2014" else "test_list")[0],
        images=lambda w: (
            f"{OUT}/images.jsonl" if w.split == "val2014" else f"{OUT}/test2014/images.jsonl"
        ),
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
        job=lambda w: job("list_submission", part=w.split),
        call=call(),
    shell:
        "{params.call} list_submission {params.job:q} {log:q}"


rule pack_submission:
    """Check and pack the captions for COCO's test server (Table 2)."""
    input:
        predictions=submitted_predictions,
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
        job=job("pack_submission", method=CONFIG.compare[-1], official=OFFICIAL),
        call=call(),
    shell:
        "{params.call} pack_submission {params.job:q} {log:q}"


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
        job=job(None, depends=CONFIG.name),
        call=call(),
    shell:
        "{params.call} publish {params.job:q} {log:q}"
