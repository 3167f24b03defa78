# Photos, captions, words, splits and annotations. A step reads all sources of a join at once.
#
# A data set's files are inputs where a job makes them. The user's own files count by their content,
# under `depends`, and their paths are in `sources`.


# Draw the demo's scenes into archives like COCO's.
use rule step as generate_demo with:
    input:
        MACHINE_CHECK,
    output:
        archives=[f"{SOURCE}/generated/{archive}" for archive in catalogue.COCO_ARCHIVES],
    localrule: True
    params:
        **job("generate_demo", limit=lambda w: DATA.source(w).data.limit),


# Write the phrases and boxes of the demo's scenes, and the names of its shapes.
use rule step as generate_phrases with:
    input:
        captions=f"{OUT}/captions.jsonl",
    output:
        phrases=f"{SOURCE}/generated/phrases.jsonl",
        synonyms=f"{SOURCE}/generated/synonyms.txt",
    localrule: True
    params:
        **job("generate_phrases", prefix=lambda w: f"{w.source}/" if CONFIG.sources else ""),


# Find every photo and check that it decodes.
use rule step as list_images with:
    input:
        MACHINE_CHECK,
        lambda w: DATA.listing(w.part).made,
    output:
        images=f"{OUT}/{{part}}images.jsonl",
    threads: CONFIG.threads
    resources:
        **growing(mem_mb=4000 * DATA.scale, runtime=60),
    params:
        **job(
            "list_images",
            code=DATA.readers,
            test_server=lambda w: bool(w.part),
            depends=lambda w: DATA.listing(w.part).depends,
            sources=Untracked(lambda w: DATA.listing(w.part).sources),
        ),


# Karpathy's split or the user's own, without the photos that would leak from training.
use rule step as split_captions with:
    input:
        lambda w: DATA.reading("captions").made,
        images=f"{OUT}/images.jsonl",
    output:
        captions=f"{OUT}/captions.jsonl",
    params:
        **job(
            "split_captions",
            code=DATA.readers,
            depends=lambda w: [DATA.reading("captions").depends, RESULTS.seen_photos()],
            sources=Untracked(lambda w: DATA.reading("captions").sources),
            starts=Untracked(lambda w: RESULTS.outside_starts()),
        ),


use rule step as build_vocabulary with:
    input:
        captions=f"{OUT}/captions.jsonl",
    output:
        vocabulary=f"{OUT}/vocabulary.json",
    params:
        **job(
            "build_vocabulary",
            min_count=CONFIG.vocabulary.min_count,
            from_nothing=Untracked(RESULTS.from_nothing()),
        ),


# Convert the data set's own annotations of things or stuff to regions.
use rule step as read_masks with:
    input:
        lambda w: DATA.reading(w.kind).made,
        images=f"{OUT}/{{part}}images.jsonl",
    output:
        masks=f"{OUT}/{{part}}masks/{{kind}}.jsonl",
    priority: 5
    resources:
        **growing(mem_mb=8000, runtime=30),
    params:
        **job(
            "read_masks",
            code=DATA.readers,
            kind=lambda w: w.kind,
            depends=lambda w: DATA.reading(w.kind).depends,
            sources=Untracked(lambda w: DATA.reading(w.kind).sources),
        ),


# Find the phrases with boxes of one split, and the words that are classes of F1.
use rule step as read_phrases with:
    input:
        lambda w: DATA.reading("phrases").made,
        images=f"{OUT}/images.jsonl",
        captions=f"{OUT}/captions.jsonl",
    output:
        phrases=f"{OUT}/phrases.{{split,train|val|test}}.jsonl",
    priority: 5
    resources:
        **growing(mem_mb=2000, runtime=20),
    params:
        **job(
            "read_phrases",
            split=lambda w: w.split,
            min_count=CONFIG.grounding.min_count,
            depends=lambda w: DATA.reading("phrases").depends,
            sources=Untracked(lambda w: DATA.reading("phrases").sources),
        ),


# List the classes that each photo of one split truly holds.
use rule step as list_objects with:
    input:
        lambda w: DATA.reading("objects").made + DATA.synonyms().made("synonyms"),
        captions=f"{OUT}/captions.jsonl",
    output:
        objects=f"{OUT}/objects.{{split,train|val|test}}.json",
    priority: 5
    resources:
        **growing(mem_mb=8000, runtime=20),
    params:
        **job(
            "list_objects",
            split=lambda w: w.split,
            depends=lambda w: [
                DATA.reading("objects").depends,
                DATA.synonyms().digests("synonyms"),
            ],
            sources=Untracked(lambda w: DATA.reading("objects").sources),
            synonyms=Untracked(lambda w: DATA.synonyms().files("synonyms")[0]),
        ),


# Pick the photos in which two boxes overlap heavily.
use rule step as split_dense with:
    input:
        regions=FEATURES.dense_regions,
    output:
        dense=f"{OUT}/dense.json",
    params:
        **job("split_dense", iou=CONFIG.dense.iou),


# Pick the photos that no public COCO segmenter was trained on.
use rule step as split_unseen with:
    input:
        lambda w: DATA.single("The unseen split").made("stuff"),
    output:
        subset=f"{OUT}/unseen.json",
    localrule: True
    params:
        **job(
            "split_unseen",
            depends=lambda w: DATA.reading("stuff").depends,
            annotations=Untracked(lambda w: DATA.source(w).files("stuff")),
        ),


# List the photos that COCO's test server wants.
use rule step as list_submission with:
    input:
        lambda w: DATA.source(w).made(catalogue.SUBMITTED[w.split]),
        images=lambda w: f"{OUT}/{'test2014/' if w.split== 'test2014' else ''}images.jsonl",
    output:
        captions=f"{OUT}/submission/{{split}}.jsonl",
    params:
        **job(
            "list_submission",
            part=lambda w: w.split,
            depends=lambda w: DATA.source(w).digests(catalogue.SUBMITTED[w.split]),
            index=Untracked(lambda w: DATA.source(w).files(catalogue.SUBMITTED[w.split])[0]),
        ),
