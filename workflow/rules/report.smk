# The verdicts on the paper's claims, its figures, and the page that shows them all.


rule compare_methods:
    """Test each claim whose two methods were run."""
    input:
        better=claim_scores("method"),
        worse=claim_scores("baseline"),
    output:
        table=report(f"{OUT}/comparisons.csv", category="Tables"),
    log:
        f"{OUT}/logs/compare_methods.log",
    benchmark:
        f"{OUT}/benchmarks/compare_methods.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=job(
            "compare_methods",
            dataset=CONFIG.name,
            claims=[
                {
                    "claim": claim.claim,
                    "method": METHODS[claim.method].name,
                    "baseline": METHODS[claim.baseline].name,
                    "stage": stage,
                    "split": split,
                }
                for claim, stage, split in CLAIMS
            ],
        ),
        call=call(),
    shell:
        "{params.call} compare_methods {params.job:q} {log:q}"


rule plot_scores:
    """Draw the histogram of per-image CIDEr (Fig. 5) and the validation curves (Fig. 6)."""
    input:
        scores=each_run("scores/{run}.test.jsonl"),
        histories=each_run("models/{run}.history.csv"),
    output:
        figures=[report(path, category="Figures") for path in CHARTS],
    log:
        f"{OUT}/logs/plot_scores.log",
    benchmark:
        f"{OUT}/benchmarks/plot_scores.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=job("plot_scores", rows=ROW_NAMES),
        call=call(),
    shell:
        "{params.call} plot_scores {params.job:q} {log:q}"


if EXAMPLES:

    rule draw_examples:
        """Draw regions (Fig. 2), photos on which methods disagree (Fig. 7 and 8), and attention."""
        input:
            unpack(gallery_files),
        output:
            figures=[report(path, category="Figures") for path in EXAMPLES],
        log:
            f"{OUT}/logs/draw_examples.log",
        benchmark:
            f"{OUT}/benchmarks/draw_examples.tsv"
        conda:
            ENVIRONMENT
        resources:
            mem_mb=growing(2000),
            runtime=growing(15),
        params:
            job=job("draw_examples", methods=SHOWN),
            call=call(sources=gallery_files),
        shell:
            "{params.call} draw_examples {params.job:q} {log:q}"


rule write_report:
    """Put it all on one page."""
    input:
        unpack(gallery_files),
        comparisons=f"{OUT}/comparisons.csv",
        tables=[f"{OUT}/table1.csv", f"{OUT}/table3.csv"],
        figures=CHARTS + EXAMPLES,
    output:
        report=report(f"{OUT}/report.html", category="Report"),
    log:
        f"{OUT}/logs/write_report.log",
    benchmark:
        f"{OUT}/benchmarks/write_report.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(2000),
        runtime=growing(15),
    params:
        job=job("write_report", methods=SHOWN, whole=WHOLE),
        # Settings are only shown: one that matters has changed an input. A mirror may hold a password.
        call=call(
            sources=gallery_files,
            benchmarks=f"{OUT}/benchmarks",
            settings=CONFIG.model_dump(
                exclude={"mirror": True, "methods": set(METHODS) - set(VIEWS)}
            ),
        ),
    shell:
        "{params.call} write_report {params.job:q} {log:q}"


use rule publish as publish_figures with:
    input:
        result=CHARTS + EXAMPLES,
    output:
        published=directory("results/figures"),
    log:
        f"{OUT}/logs/publish/figures.log",
    benchmark:
        f"{OUT}/benchmarks/publish/figures.tsv"
