"""Where a data set's files come from, and what the jobs that read them depend on.

They are the user's own, generated for the demo, or downloaded. The user's own count by their
content. They are no inputs to Snakemake, which would go by their dates, and take braces in their
names for wildcards.
"""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from panocap.config.plugins import is_plugin
from panocap.config.schema import Config
from panocap.data.entries import select
from panocap.data.finder import Finder
from panocap.data.sources import load_source, source_path
from panocap.io.digests import content_digest, file_digests, remembered
from panocap.io.download import Remote
from panocap.io.files import digest_of
from panocap.plan import catalogue
from panocap.plan.fingerprint import code
from panocap.plan.jobs import Wildcards, as_json, job
from panocap.runtime.errors import PanocapError

DOWNLOADS = "resources/downloads"
SINGLE_PHOTOS = "resources/photos"
MOST_SINGLE_PHOTOS = 20000


class DataPlan:
    def __init__(
        self, config: Config, remotes: Mapping[str, Remote] = catalogue.ARCHIVES, out: str = ""
    ) -> None:
        self.config, self.remotes = config, remotes
        self.data = data = config.data
        self.out = out or f"results/{config.name}"
        self.own = data.source == "own" or is_plugin(data.source)
        self.downloaded = not self.own and data.source != "demo"
        self.roles = catalogue.ROLES["own" if self.own else data.source]
        self.reader = source_path(data.source)
        self.settings = as_json(data)

        archives = self.roles.get("photos", [])
        self.photo_checksums = [remotes[path].checksum for path in archives]
        published = [catalogue.ARCHIVES[path].checksum for path in archives]
        as_published = self.downloaded and self.photo_checksums == published
        limits = [count for _, count in data.limit]
        self.official = as_published and data.source == "coco"
        # Data that a paper reports on.
        self.whole = data.source if as_published and not any(limits) else None
        # Rules ask for what all of COCO needs. A subset gets a quarter, so a small node will do.
        self.scale = 1 if self.official and not data.limit.train else 0.25
        # A small subset of the official data is fetched photo by photo.
        self.singly = (
            data.source == "coco"
            and not (config.mirror or self.in_place("photos"))
            and all(limits)
            and sum(limits) <= MOST_SINGLE_PHOTOS
        )

    def source(self, _: Wildcards) -> "DataPlan":
        """A join answers this, and the next two, with one of its sources."""
        return self

    def leading(self, _role: str) -> "DataPlan":
        return self

    def alone(self, _what: str) -> "DataPlan":
        return self

    def has(self, role: str) -> bool:
        # COCO's instances say what its photos hold.
        return bool(self.files(role)) or (role == "objects" and "things" in self.roles)

    def in_place(self, role: str) -> list[str]:
        """The user's own files for a role. They are only read."""
        data = self.data
        named = {"things": data.things, "stuff": data.stuff, "objects": data.objects}
        named["photos"] = [data.folder] if data.folder and "photos" not in self.roles else []
        single = {"captions": data.captions, "phrases": data.phrases, "synonyms": data.synonyms}
        named |= {key: [path] for key, path in single.items() if path}
        if missing := [path for path in named.get(role, []) if not Path(path).exists()]:
            raise PanocapError(
                f"{missing[0]} does not exist. Correct the path under `data` in the config."
            )
        if named.get(role) or not data.folder:
            return named.get(role, [])
        if data.source == "flickr30k" and Path(data.folder).is_file():
            return []
        return [str(path) for path in catalogue.find_in(Path(data.folder), role, data.source)]

    def files(self, role: str) -> list[str]:
        if own := self.in_place(role):
            return own
        folder = "generated" if self.data.source == "demo" else "downloads/archives"
        return [f"{self.out}/{folder}/{path}" for path in self.roles.get(role, [])]

    def made(self, *roles: str) -> list[str]:
        """The files that a job downloads or generates."""
        return [path for role in roles if not self.in_place(role) for path in self.files(role)]

    def digests(self, *roles: str) -> list[str]:
        return [content_digest(path) for role in roles for path in self.in_place(role)]

    def masks(self, kind: str) -> list[str]:
        if not (files := self.files(kind)):
            raise PanocapError(
                f"data.{kind} names no masks. Name some, or use a segmenter and predicted boxes."
            )
        return files

    def roots(self, part: str = "") -> list[str]:
        """The folders and archives that hold the photos."""
        if part:
            return self.files("test_photos")
        return [SINGLE_PHOTOS] if self.singly else self.files("photos")

    def index(self, part: str = "") -> str:
        """The captions file, as the list of photos that it also is.

        For a download this is a second link, which is renewed only when the photos' archives are.
        """
        if part or self.in_place("captions"):
            return self.files("test_list" if part else "captions")[0]
        return self.files("captions")[0].replace("/downloads/archives/", "/downloads/index/")

    def made_index(self, part: str = "") -> list[str]:
        return [] if self.in_place("test_list" if part else "captions") else [self.index(part)]

    def made_photos(self, part: str = "") -> list[str]:
        if self.singly and not part:
            return [f"{self.out}/downloads/photos.txt"]
        return self.made("test_photos" if part else "photos")

    def orienting_masks(self, kind: str) -> list[str]:
        """The user's masks decide whether their photos are turned upright."""
        return self.files(kind) if self.own else []

    @cached_property
    def selection(self) -> list[str | None]:
        """Digests of the photos in use, and of which are withheld from training.

        A corrected caption moves neither, so it sends no photo to a segmenter's job.
        """
        if not self.in_place("captions"):
            return [digest_of(self.digests("photos")), None]
        held = file_digests(Path(self.roots()[0])) if self.own else {}
        question = [self.settings, self.digests("captions"), held, code(self.reader)]
        photos, withheld = remembered(question, lambda: self._read_selection(held))
        return [photos if self.own else digest_of([photos, self.digests("photos")]), withheld]

    def _read_selection(self, held: dict[str, str]) -> list[str]:
        source, captions = load_source(self.data), Path(self.in_place("captions")[0])
        finder = Finder.over(map(Path, self.roots()))
        entries = list(source.read(captions, finder, self.data))
        photos = []
        for entry in select(entries, dict(self.data.limit), captions):
            file = finder.find(*source.spellings(entry.id, entry.file)) if self.own else None
            photos.append([entry.id, file or entry.file, file and held.get(file[1], held.get(""))])
        withheld = sorted(entry.file for entry in entries if entry.split != "train")
        return [digest_of(photos), digest_of(withheld)]

    def reading(self) -> list[object]:
        """How the captions are read."""
        return [self.data.source, self.data.settings, self.data.columns, self.data.holdout]

    def download_job(self, wildcards: Wildcards) -> str:
        if wildcards.link == "index":
            return job(None, depends=self.photo_checksums)
        return job(None, depends=self.remotes[wildcards.archive].checksum)

    def remote(self, wildcards: Wildcards) -> str:
        return as_json(self.remotes[wildcards.archive])

    def download_photos_job(self, _: Wildcards) -> str:
        return job(None, limit=self.data.limit, depends=self.selection[0])

    def listing_digests(self, part: str = "") -> list[object]:
        if part:
            return [*self.digests("test_photos", "test_list")]
        return [self.selection[0], *(self.digests("things", "stuff") if self.own else [])]

    def list_images_job(self, wildcards: Wildcards) -> str:
        limit = None if wildcards.part else self.data.limit
        depends = [self.data.source, self.data.settings, self.listing_digests(wildcards.part)]
        skip_bad = self.data.skip_bad_photos
        return job("list_images", self.reader, limit=limit, skip_bad=skip_bad, depends=depends)

    def split_captions_job(self, _: Wildcards) -> str:
        depends = [self.reading(), self.data.limit, self.digests("captions")]
        return job("split_captions", self.reader, depends=depends)

    def read_masks_job(self, wildcards: Wildcards) -> str:
        depends = [self.data.source, self.data.settings, self.digests(wildcards.kind)]
        return job("read_masks", self.reader, kind=wildcards.kind, depends=depends)

    def split_unseen_job(self, _: Wildcards) -> str:
        return job("split_unseen", depends=self.digests("stuff"))

    def submission_role(self, wildcards: Wildcards) -> str:
        return "captions" if wildcards.split == "val2014" else "test_list"

    def list_submission_job(self, wildcards: Wildcards) -> str:
        depends = self.digests(self.submission_role(wildcards))
        return job("list_submission", part=wildcards.split, depends=depends)

    def bytes_to_download(self) -> int:
        roles = ["captions", "things"] + ([] if self.singly else ["photos"])
        wanted = [
            self.remotes[path]
            for role in roles
            if self.downloaded and not self.in_place(role)
            for path in self.roles.get(role, [])
        ]
        return sum(remote.size for remote in wanted if not remote.place(Path(DOWNLOADS)).exists())
