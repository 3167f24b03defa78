# Whether words belong to regions: grounding, hallucination, and the controls. No default target
# needs these rules, unless a claim names one of their measures.


rule generate_phrases:
    """Write the phrases and boxes of the demo's scenes, and the names of its shapes."""
    input:
        captions=f"{SOURCE}/captions.jsonl",
    output:
        phrases=f"{SOURCE}/generated/phrases.jsonl",
        synonyms=f"{SOURCE}/generated/synonyms.txt",
    log:
        f"{SOURCE}/logs/generate_phrases.log",
    benchmark:
        f"{SOURCE}/benchmarks/generate_phrases.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=lambda w: job("generate_phrases"),
    shell:
        "{params.run} generate_phrases {params.job:q} --log {log:q} --captions {input.captions:q}"
        " --phrases {output.phrases:q} --synonyms {output.synonyms:q}"


rule read_phrases:
    """Find the phrases with boxes of one split, and the words that are classes of F1."""
    input:
        annotations=lambda w: source(w).made("phrases"),
        images=f"{SOURCE}/images.jsonl",
        captions=f"{SOURCE}/captions.jsonl",
    output:
        phrases=f"{SOURCE}/phrases.{{split,train|val|test}}.jsonl",
    log:
        f"{SOURCE}/logs/read_phrases/{{split}}.log",
    benchmark:
        f"{SOURCE}/benchmarks/read_phrases/{{split}}.tsv"
    priority: 5
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(2000),
        runtime=growing(20),
    params:
        run=RUN,
        job=GROUNDING.read_phrases_job,
        annotations=untracked(GROUNDING.phrases),
    shell:
        "{params.run} read_phrases {params.job:q} --log {log:q}"
        " --annotations {params.annotations:q} --images {input.images:q}"
        " --captions {input.captions:q} --phrases {output.phrases:q}"


rule match_phrases:
    """Find the regions that fit the training captions' phrases, for a method taught by boxes."""
    input:
        unpack(GROUNDING.regions),
        phrases=f"{OUT}/phrases.train.jsonl",
        captions=f"{OUT}/captions.jsonl",
    output:
        matches=f"{OUT}/models/{{method}}/matches.jsonl",
    log:
        f"{OUT}/logs/match_phrases/{{method}}.log",
    benchmark:
        f"{OUT}/benchmarks/match_phrases/{{method}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(4000),
        runtime=growing(20),
    params:
        run=RUN,
        job=lambda w: job("match_phrases"),
    shell:
        "{params.run} match_phrases {params.job:q} --log {log:q} --phrases {input.phrases:q}"
        " --captions {input.captions:q} --things {input.things:q} --stuff {input.stuff:q}"
        " --matches {output.matches:q}"


rule score_grounding:
    """Score where a model looks as it reads the references, and as it writes its own captions."""
    input:
        unpack(GROUNDING.regions),
        model=f"{OUT}/models/{{method}}/seed{{seed}}/{{objective}}.safetensors",
        attention=f"{OUT}/predictions/{{method}}/seed{{seed}}/{{objective}}.{{split}}.attention.jsonl",
        phrases=f"{OUT}/phrases.{{split}}.jsonl",
        images=f"{OUT}/images.jsonl",
        stores=RESULTS.stores,
    output:
        tallies=f"{OUT}/grounding/{{method}}/seed{{seed}}/{{objective}}.{{split,val|test}}.jsonl",
    log:
        f"{OUT}/logs/score_grounding/{{method}}/seed{{seed}}/{{objective}}.{{split}}.log",
    benchmark:
        f"{OUT}/benchmarks/score_grounding/{{method}}/seed{{seed}}/{{objective}}.{{split}}.tsv"
    conda:
        ENVIRONMENT
    threads: CONFIG.threads
    resources:
        mem_mb=growing(6000 * DATA.scale),
        runtime=growing(60),
        gpu=GPUS,
    params:
        run=RUN,
        job=GROUNDING.score_grounding_job,
        device=DEVICE,
    shell:
        "{params.run} score_grounding {params.job:q} --log {log:q} --model {input.model:q}"
        " --attention {input.attention:q} --phrases {input.phrases:q} --images {input.images:q}"
        " --things {input.things:q} --stuff {input.stuff:q} --stores {input.stores:q}"
        " --tallies {output.tallies:q} --device {params.device:q}"


rule score_baseline:
    """Score a chooser that reads no word, or the best choice that the regions allow."""
    input:
        phrases=f"{OUT}/phrases.{{split}}.jsonl",
        things=FEATURES.all_regions("things"),
        stuff=FEATURES.all_regions("stuff"),
    output:
        tallies=f"{OUT}/baselines/{{baseline,centre|random|largest|ceiling}}.{{split}}.jsonl",
    log:
        f"{OUT}/logs/score_baseline/{{baseline}}.{{split}}.log",
    benchmark:
        f"{OUT}/benchmarks/score_baseline/{{baseline}}.{{split}}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=lambda w: job("score_baseline", baseline=w.baseline),
    shell:
        "{params.run} score_baseline {params.job:q} --log {log:q} --phrases {input.phrases:q}"
        " --things {input.things:q} --stuff {input.stuff:q} --tallies {output.tallies:q}"


rule list_objects:
    """List the classes that each photo of one split truly holds."""
    input:
        annotations=lambda w: source(w).made(GROUNDING.objects_role(w), "synonyms"),
        captions=f"{SOURCE}/captions.jsonl",
    output:
        objects=f"{SOURCE}/objects.{{split,val|test}}.json",
    log:
        f"{SOURCE}/logs/list_objects/{{split}}.log",
    benchmark:
        f"{SOURCE}/benchmarks/list_objects/{{split}}.tsv"
    priority: 5
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(8000),
        runtime=growing(20),
    params:
        run=RUN,
        job=GROUNDING.list_objects_job,
        annotations=untracked(lambda w: source(w).files(GROUNDING.objects_role(w))),
        synonyms=untracked(lambda w: source(w).files("synonyms")),
    shell:
        "{params.run} list_objects {params.job:q} --log {log:q}"
        " --annotations {params.annotations:q} --synonyms {params.synonyms:q}"
        " --captions {input.captions:q} --objects {output.objects:q}"


rule score_hallucination:
    """Count the objects that a model's captions name and their photos do not hold."""
    input:
        predictions=f"{OUT}/predictions/{{method}}/seed{{seed}}/{{objective}}.{{split}}.json",
        objects=f"{OUT}/objects.{{split}}.json",
        synonyms=lambda w: DATA.leading("objects").made("synonyms"),
    output:
        tallies=f"{OUT}/hallucination/{{method}}/seed{{seed}}/{{objective}}.{{split}}.jsonl",
    log:
        f"{OUT}/logs/score_hallucination/{{method}}/seed{{seed}}/{{objective}}.{{split}}.log",
    benchmark:
        f"{OUT}/benchmarks/score_hallucination/{{method}}/seed{{seed}}/{{objective}}.{{split}}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=GROUNDING.score_hallucination_job,
        synonyms=untracked(lambda w: DATA.leading("objects").files("synonyms")),
    shell:
        "{params.run} score_hallucination {params.job:q} --log {log:q}"
        " --predictions {input.predictions:q} --objects {input.objects:q}"
        " --synonyms {params.synonyms:q} --tallies {output.tallies:q}"


rule score_controls:
    """Caption with another photo's regions, and with another photo's global feature."""
    input:
        model=f"{OUT}/models/{{method}}/seed{{seed}}/{{objective}}.safetensors",
        scores=f"{OUT}/scores/{{method}}/seed{{seed}}/{{objective}}.{{split}}.jsonl",
        stores=RESULTS.stores,
    output:
        tallies=f"{OUT}/controls/{{method}}/seed{{seed}}/{{objective}}.{{split,val|test}}.jsonl",
    log:
        f"{OUT}/logs/score_controls/{{method}}/seed{{seed}}/{{objective}}.{{split}}.log",
    benchmark:
        f"{OUT}/benchmarks/score_controls/{{method}}/seed{{seed}}/{{objective}}.{{split}}.tsv"
    conda:
        ENVIRONMENT
    threads: CONFIG.threads
    resources:
        mem_mb=growing(6000 * DATA.scale),
        runtime=growing(120),
        gpu=GPUS,
    params:
        run=RUN,
        job=GROUNDING.score_controls_job,
        device=DEVICE,
    shell:
        "{params.run} score_controls {params.job:q} --log {log:q} --model {input.model:q}"
        " --scores {input.scores:q} --stores {input.stores:q} --tallies {output.tallies:q}"
        " --device {params.device:q}"


rule tabulate_tallies:
    """The table of grounding, of hallucination or of the controls."""
    input:
        unpack(GROUNDING.table_tallies),
    output:
        table=report(f"{OUT}/{{topic}}{{val}}.csv", category="Tables"),
        as_markdown=f"{OUT}/{{topic}}{{val}}.md",
        as_latex=f"{OUT}/{{topic}}{{val}}.tex",
    log:
        f"{OUT}/logs/tabulate_tallies/{{topic}}{{val}}.log",
    benchmark:
        f"{OUT}/benchmarks/tabulate_tallies/{{topic}}{{val}}.tsv"
    wildcard_constraints:
        topic="|".join(TOPICS),
        val="(_val)?",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=RUN,
        job=GROUNDING.tabulate_tallies_job,
    shell:
        "{params.run} tabulate_tallies {params.job:q} --log {log:q} --tallies {input.tallies:q}"
        " --of-baselines {input.of_baselines:q} --table {output.table:q}"
        " --as-markdown {output.as_markdown:q} --as-latex {output.as_latex:q}"
