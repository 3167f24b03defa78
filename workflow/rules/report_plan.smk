# Which claims the config can test, and which figures it can draw.

LAST_STAGE = dict(ROWS)
VIEWS = {key: {view for head in METHODS[key].attend for view in head} for key in CONFIG.compare}
SHOWN = [
    {
        "key": key,
        "name": METHODS[key].name,
        "stage": LAST_STAGE[key],
        "recipe": CONFIG.features[METHODS[key].recipe],
    }
    for key in CONFIG.compare
]
CLAIMS = [
    (claim, stage, split)
    for claim in CONFIG.claims
    for stage in ("xe", "scst")
    for split in ("test", "dense")
    if {(claim.method, stage), (claim.baseline, stage)} <= set(ROWS)
]


def figure_files(*names):
    return [f"{OUT}/figures/{name}.{ending}" for name in names for ending in ("png", "pdf")]


CHARTS = figure_files("cider_histogram", "validation_curves")
EXAMPLES = figure_files(
    *["boxes_and_masks"] * ("things" in KINDS),
    *["dense_examples"] * ({"detection", "instance"} <= VIEWS.keys()),
    *["stuff_examples"] * ({"instance", "panoptic"} <= VIEWS.keys()),
    *[f"attention_{key}" for key in CONFIG.compare if VIEWS[key]],
)


def claim_scores(side):
    return [
        f"{OUT}/scores/{getattr(claim, side)}/seed{seed}/{stage}.{split}.jsonl"
        for claim, stage, split in CLAIMS
        for seed in CONFIG.seeds
    ]


def gallery_files(wildcards):
    runs = [f"{key}/seed{CONFIG.seeds[0]}/{LAST_STAGE[key]}.test" for key in CONFIG.compare]
    return {
        "images": f"{OUT}/images.jsonl",
        "captions": f"{OUT}/captions.jsonl",
        "dense": f"{OUT}/dense.json",
        "things": [regions_file("things", shard) for shard in SHARDS if "things" in KINDS],
        "stuff": [regions_file("stuff", shard) for shard in SHARDS if "stuff" in KINDS],
        "scores": [f"{OUT}/scores/{run}.jsonl" for run in runs],
        "attention": [f"{OUT}/predictions/{run}.attention.jsonl" for run in runs],
    }
