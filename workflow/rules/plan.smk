# Which regions, features and runs the config asks for, and what each of them depends on.

from panocap.io.files import digest

METHODS = CONFIG.methods
SHARDS = [f"{shard:03}" for shard in range(CONFIG.regions.shards)]
MACHINE_CHECK = f"{OUT}/checks/machine.txt"
# Rules ask for what all of COCO needs. A subset gets a quarter, so that a small node will do.
SCALE = 1 if OFFICIAL and not DATA.limit.train else 0.25
ROWS = [
    (key, stage)
    for stage in ("xe", "scst")
    for key in CONFIG.compare
    if stage == "xe" or METHODS[key].self_critical
]
ROW_NAMES = [(METHODS[key].name, stage) for key, stage in ROWS]


def segmenter_for(kind):
    """A network that finds both kinds runs once. Annotations are read kind by kind."""
    name = getattr(CONFIG.regions, kind)
    return f"{name}.{kind}" if CONFIG.segmenters[name].kind == "annotations" else name


def segmenter_settings(wildcards):
    settings = CONFIG.segmenters[wildcards.segmenter.partition(".")[0]]
    if settings.kind == "light" and settings.heads == "fit":
        heads = f"{OUT}/segmenters/{wildcards.segmenter}/heads.safetensors"
        return settings.model_copy(update={"heads": heads})
    return settings


def weight_names(wildcards):
    settings = segmenter_settings(wildcards)
    return [settings.detector, settings.encoder] if settings.kind == "light" else [settings.weights]


def local(*names):
    """Those of the weights that are the user's own files, so that a new version is noticed."""
    paths = [Path(name).expanduser() for name in names if name and len(name) < 1000]
    return [str(path) for path in paths if path.exists()]


def network_inputs(wildcards):
    """A segmenter's or a backbone's weights."""
    if recipe := wildcards.get("recipe"):
        own = local(CONFIG.features[recipe].backbone, CONFIG.features[recipe].weights)
        return [f"{OUT}/downloads/backbones/{recipe}.txt", *own]
    heads = getattr(segmenter_settings(wildcards), "heads", "shipped")
    receipt = f"{OUT}/downloads/segmenters/{wildcards.segmenter}.txt"
    return [receipt, *local(*weight_names(wildcards)), *([] if heads == "shipped" else [heads])]


def segment_inputs(wildcards):
    inputs = {"images": f"{OUT}/{wildcards.part}images.jsonl"}
    if kind := wildcards.segmenter.partition(".")[2]:
        return inputs | {"masks": f"{OUT}/{wildcards.part}masks/{kind}.jsonl"}
    check = f"{OUT}/checks/segmenters/{wildcards.segmenter}.txt"
    return inputs | {"weights": network_inputs(wildcards), "check": check}


def segment_job(wildcards):
    settings = segmenter_settings(wildcards)
    shipped = Path(panocap.__file__).parent / "regions/light_heads.safetensors"
    return job(
        "segment",
        f"panocap.regions.segmenters.{settings.kind}",
        segmenter=settings,
        shard=[int(wildcards.shard), len(SHARDS)],
        precision=CONFIG.precision,
        depends=digest(shipped) if getattr(settings, "heads", None) == "shipped" else None,
    )


def annotation_files(kind):
    if not files_for(kind):
        sys.exit(
            f"Error: data.{kind} names no masks. Name some, or use a segmenter and predicted boxes."
        )
    return files_for(kind)


def regions_file(kind, shard, part=""):
    merged = "merged/" if kind == "stuff" else ""
    return f"{OUT}/{part}regions/{segmenter_for(kind)}/{merged}{shard}.jsonl"


def dense_inputs(wildcards):
    if CONFIG.dense.boxes == "predicted" or (
        CONFIG.dense.boxes == "auto" and not files_for("things")
    ):
        return [regions_file("things", shard) for shard in SHARDS]
    return [f"{OUT}/masks/things.jsonl"]


def kinds_of(method):
    """The stores that a method reads. Each has the global feature; the grid needs no segmenter."""
    views = {view for head in method.attend for view in head}
    return sorted({"things" if view == "boxes" else view for view in views} or {"grid"})[::-1]


KINDS = {kind for key in CONFIG.compare for kind in kinds_of(METHODS[key])}


def feature_regions(wildcards):
    if wildcards.kind == "grid":
        return {}
    return {"regions": regions_file(wildcards.kind, wildcards.shard, wildcards.part)}


def stores(wildcards):
    method = METHODS[wildcards.method]
    part = "test2014/" if wildcards.get("split") == "test2014" else ""
    folder = f"{OUT}/{part}features/{method.recipe}"
    return [f"{folder}/{kind}/{shard}.zarr" for kind in kinds_of(method) for shard in SHARDS]


def model_module(wildcards):
    return f"panocap.models.{METHODS[wildcards.method].model}"


def train_job(stage, wildcards, **settings):
    return job(
        f"train_{stage}",
        model_module(wildcards),
        schedule=getattr(METHODS[wildcards.method], stage),
        seed=int(wildcards.seed),
        precision=CONFIG.precision,
        **settings,
    )


def architecture(wildcards):
    keys = {"model", "attend", "decoder", "show_attend_tell"}
    return METHODS[wildcards.method].model_dump(include=keys)


def each_run(pattern):
    """A file for each seed of each row, row after row."""
    runs = (f"{key}/seed{seed}/{stage}" for key, stage in ROWS for seed in CONFIG.seeds)
    return [f"{OUT}/{pattern.format(run=run)}" for run in runs]


def table_scores(wildcards):
    splits = {"table1": "test", "table3": "dense", "validation": "val", "unseen": "unseen"}
    return each_run(f"scores/{{run}}.{splits[wildcards.table]}.jsonl")


def submitted_predictions(wildcards):
    """Table 2 is the last method's, at its last stage and with the first seed."""
    if SOURCE != "coco":
        sys.exit("Error: COCO's test server takes captions of COCO only. Set data.source to coco.")
    key = CONFIG.compare[-1]
    stage = "scst" if METHODS[key].self_critical else "xe"
    folder = f"{OUT}/predictions/{key}/seed{CONFIG.seeds[0]}"
    return [f"{folder}/{stage}.{part}.json" for part in ("val2014", "test2014")]
