# Where the data set's files come from: the user's folder, the demo's generator, or a download.

from collections import defaultdict
from functools import cache

from panocap.plan import catalogue
from panocap.io.download import open_mirror

DATA = CONFIG.data
SOURCE = "coco" if DATA.source == "demo" else DATA.source  # The demo is in COCO's formats.
ROLES = defaultdict(list, catalogue.ROLES[DATA.source])
DOWNLOADED = DATA.source not in ("demo", "own")
READER = f"panocap.data.sources.{SOURCE}"
STORE = "resources/downloads"
SINGLE_PHOTOS = "resources/photos"
MOST_SINGLE_PHOTOS = 20000


def remotes():
    if not (CONFIG.mirror and DOWNLOADED):
        return catalogue.ARCHIVES
    mirror = open_mirror(CONFIG.mirror, Path("resources/mirrors"), workflow.is_main_process)
    return {path: mirror.replace(path, remote) for path, remote in catalogue.ARCHIVES.items()}


REMOTES = checked(remotes)


@cache
def in_place(role):
    """The user's own files for a role. They are only ever inputs, so nothing can delete them."""
    named = {"things": DATA.things, "stuff": DATA.stuff}
    if not ROLES["photos"]:
        named["photos"] = [DATA.folder]
    if DATA.captions:
        named["captions"] = [DATA.captions]
    for path in named.get(role, []):
        if not Path(path).exists():
            raise PanocapError(
                f"{path} does not exist. Correct the path under `data` in the config."
            )
    if (
        named.get(role)
        or not DATA.folder
        or (SOURCE == "flickr30k" and Path(DATA.folder).is_file())
    ):
        return named.get(role, [])
    return [str(path) for path in catalogue.find_in(Path(DATA.folder), role, DATA.source)]


def files_for(role):
    if checked(in_place, role):
        return in_place(role)
    folder = "generated" if DATA.source == "demo" else "downloads/archives"
    return [f"{OUT}/{folder}/{path}" for path in ROLES[role]]


# A small subset of the official data is fetched photo by photo.
LIMITS = [count for _, count in DATA.limit]
SINGLY = (
    DATA.source == "coco"
    and not (CONFIG.mirror or checked(in_place, "photos"))
    and all(LIMITS)
    and sum(LIMITS) <= MOST_SINGLE_PHOTOS
)
PHOTO_CHECKSUMS = [REMOTES[path].checksum for path in ROLES["photos"]]
AS_PUBLISHED = DOWNLOADED and all(
    REMOTES[path].checksum == catalogue.ARCHIVES[path].checksum for path in ROLES["photos"]
)
OFFICIAL = AS_PUBLISHED and DATA.source == "coco"
WHOLE = DATA.source if AS_PUBLISHED and not any(LIMITS) else None  # Data that a paper reports on.


def own_digests():
    """Digests of which photos there are, and of their splits. A corrected caption moves neither."""
    from panocap.data.sources import own

    return own.digests(Path(files_for("captions")[0]), Path(files_for("photos")[0]), DATA)


PHOTO_DIGEST, SPLIT_DIGEST = checked(own_digests) if SOURCE == "own" else (None, None)
# The user's masks decide whether their photos are turned upright.
OWN_MASKS = {kind: files_for(kind) for kind in ("things", "stuff") if SOURCE == "own"}


def photo_roots(part=""):
    return files_for("test_photos") if part else [SINGLE_PHOTOS] if SINGLY else files_for("photos")


def index_file(part=""):
    """The captions file, as the list of photos that it also is.

    For a download this is a second link, which is renewed only when the photos' archives change.
    """
    if part:
        return files_for("test_list")[0]
    return files_for("captions")[0].replace(f"{OUT}/downloads/archives/", f"{OUT}/downloads/index/")


def listing_inputs(wildcards):
    """What the list of photos depends on. It leaves out the user's captions on purpose."""
    part = wildcards.get("part", "")
    if SOURCE == "own":
        return []  # PHOTO_DIGEST stands for the folder and the captions.
    if SINGLY and not part:
        return [f"{OUT}/downloads/photos.txt"]
    return photo_roots(part) + ([] if in_place("captions") and not part else [index_file(part)])


def download_job(wildcards):
    stable = wildcards.link == "index"
    return job(None, depends=PHOTO_CHECKSUMS if stable else REMOTES[wildcards.archive].checksum)


def space_needed():
    """Bytes that the run will add to each folder."""
    roles = ["captions", "things"] + ([] if SINGLY else ["photos"])
    wanted = [
        REMOTES[path] for role in roles if DOWNLOADED and not in_place(role) for path in ROLES[role]
    ]
    downloads = sum(remote.size for remote in wanted if not remote.place(Path(STORE)).exists())
    # For all of COCO: regions, their features and the models, and each grid of 2,048 channels.
    methods = [METHODS[key] for key in CONFIG.compare]
    grids = {method.recipe for method in methods if "grid" in kinds_of(method)}
    whole = (35 + 25 * len(grids)) * 10**9
    return {"resources": downloads, "results": whole if SCALE == 1 else 2 * 10**8}
