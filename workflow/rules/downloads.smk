# All that needs the network, and quick checks before the long work.
#
# Downloads are local rules, so compute nodes can be offline. A check tracks only a part of the
# settings of the jobs that wait for it, so it never makes them run again.


# Java, the device, detectron2 and disk space. This is a job, since a login node has no GPU.
use rule step as check_machine with:
    output:
        passed=MACHINE_CHECK,
    priority: 10
    resources:
        **growing(mem_mb=2000, runtime=10),
        gpu=GPUS,
    params:
        **job(
            "check_machine",
            code=None,
            depends=DATA.photo_checksums,
            device=DEVICE,
            segmenters=Untracked(FEATURES.segmenters_in_use()),
            space=Untracked(FEATURES.space_needed),
        ),


# Fetch an archive from its official site or the mirror.
use rule step as download with:
    input:
        MACHINE_CHECK,
    output:
        archive=f"{SOURCE}/downloads/{{link,archives|index}}/{{archive}}",
    localrule: True
    params:
        **job(
            "download",
            code=None,
            depends=DATA.download_checksums,
            remote=Untracked(lambda w: DATA.source(w).remotes[w.archive]),
            store=Untracked(DOWNLOADS),
        ),


# Fetch a subset of COCO photo by photo.
use rule step as download_photos with:
    input:
        MACHINE_CHECK,
        DATA.made_index,
    output:
        receipt=f"{SOURCE}/downloads/photos.txt",
    localrule: True
    params:
        **job(
            "download_photos",
            code=None,
            limit=lambda w: DATA.source(w).data.limit,
            depends=lambda w: DATA.source(w).selection[0],
            index=Untracked(lambda w: DATA.source(w).files("index")[0]),
            base=Untracked(catalogue.COCO_URL),
            folder=Untracked(SINGLE_PHOTOS),
        ),


use rule step as download_segmenter with:
    input:
        MACHINE_CHECK,
    output:
        receipt=f"{OUT}/downloads/segmenters/{{segmenter}}.txt",
    priority: 10
    localrule: True
    params:
        **job("download_weights", code=None, recipe=FEATURES.segmenter_networks),


use rule download_segmenter as download_backbone with:
    output:
        receipt=f"{OUT}/downloads/backbones/{{recipe}}.txt",
    params:
        **job("download_weights", code=None, recipe=FEATURES.recipe),


# Put one real photo through a segmenter.
use rule step as check_segmenter with:
    input:
        FEATURES.segmenter_weights,
    output:
        passed=f"{OUT}/checks/segmenters/{{segmenter}}.txt",
    priority: 10
    threads: CONFIG.threads
    resources:
        **growing(mem_mb=4000, runtime=10),
        gpu=GPUS,
    params:
        **job(
            "check_network",
            code=None,
            segmenter=lambda w: FEATURES.segmenter(w.segmenter),
            precision=CONFIG.precision,
            device=DEVICE,
        ),


# Put one real photo through a backbone.
use rule check_segmenter as check_backbone with:
    input:
        f"{OUT}/downloads/backbones/{{recipe}}.txt",
    output:
        passed=f"{OUT}/checks/backbones/{{recipe}}.txt",
    params:
        **job(
            "check_network",
            code=None,
            recipe=FEATURES.recipe,
            precision=CONFIG.precision,
            device=DEVICE,
        ),


use rule step as check_language with:
    input:
        captions=f"{OUT}/captions.jsonl",
    output:
        passed=f"{OUT}/checks/language.txt",
    priority: 10
    params:
        **job("check_language", code=None, language=CONFIG.data.language),
