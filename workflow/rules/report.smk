# The verdicts on the paper's claims, its figures, and the page that shows them all.


rule compare_methods:
    """Test each claim whose two methods were run."""
    input:
        better=RESULTS.claim_scores("method"),
        worse=RESULTS.claim_scores("baseline"),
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
        run=RUN,
        job=RESULTS.compare_methods_job,
    shell:
        "{params.run} compare_methods {params.job:q} --log {log:q} --better {input.better:q}"
        " --worse {input.worse:q} --table {output.table:q}"


rule plot_scores:
    """Draw the histogram of per-image CIDEr (Fig. 5) and the validation curves (Fig. 6)."""
    input:
        scores=RESULTS.each_run("scores", "test.jsonl", RESULTS.trained_rows),
        histories=RESULTS.histories,
    output:
        figures=[report(path, category="Figures") for path in RESULTS.charts],
    log:
        f"{OUT}/logs/plot_scores.log",
    benchmark:
        f"{OUT}/benchmarks/plot_scores.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=lambda w: job("plot_scores", rows=RESULTS.names(RESULTS.trained_rows)),
    shell:
        "{params.run} plot_scores {params.job:q} --log {log:q} --scores {input.scores:q}"
        " --histories {input.histories:q} --figures {output.figures:q}"


if RESULTS.examples:

    rule draw_examples:
        """Draw regions (Fig. 2), photos on which methods differ (Fig. 7, 8), and attention."""
        input:
            unpack(RESULTS.gallery),
        output:
            figures=[report(path, category="Figures") for path in RESULTS.examples],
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
            run=RUN,
            job=lambda w: job("draw_examples", methods=RESULTS.shown()),
        shell:
            "{params.run} draw_examples {params.job:q} --log {log:q}"
            " --sources.images {input.images:q} --sources.captions {input.captions:q}"
            " --sources.dense {input.dense:q} --sources.things {input.things:q}"
            " --sources.stuff {input.stuff:q} --sources.scores {input.scores:q}"
            " --sources.attention {input.attention:q} --figures {output.figures:q}"


rule write_report:
    """Put it all on one page. Settings are only shown: one that matters has changed an input."""
    input:
        unpack(RESULTS.gallery),
        comparisons=f"{OUT}/comparisons.csv",
        tables=[f"{OUT}/{table}.csv" for table in RESULTS.test_tables + RESULTS.sweep_tables],
        figures=RESULTS.figures,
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
        run=RUN,
        job=RESULTS.write_report_job,
        benchmarks=f"{OUT}/benchmarks",
        settings=untracked(RESULTS.shown_settings),
    shell:
        "{params.run} write_report {params.job:q} --log {log:q} --sources.images {input.images:q}"
        " --sources.captions {input.captions:q} --sources.dense {input.dense:q}"
        " --sources.things {input.things:q} --sources.stuff {input.stuff:q}"
        " --sources.scores {input.scores:q} --sources.attention {input.attention:q}"
        " --comparisons {input.comparisons:q} --tables {input.tables:q}"
        " --figures {input.figures:q} --benchmarks {params.benchmarks:q}"
        " --settings {params.settings:q} --report {output.report:q}"


rule publish_figures:
    """Copy the active data set's figures to the top of `results/`."""
    input:
        results=RESULTS.figures,
    output:
        published=directory("results/figures"),
    log:
        f"{OUT}/logs/publish_figures.log",
    benchmark:
        f"{OUT}/benchmarks/publish_figures.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=job(None, depends=CONFIG.name),
    shell:
        "{params.run} publish_folder {params.job:q} --log {log:q} --results {input.results:q}"
        " --published {output.published:q}"
