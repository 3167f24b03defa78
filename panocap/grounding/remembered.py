"""Evidence on disk, so that a photo of a run passes the networks once for all jobs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from panocap.data.photos import Photo, pictures
from panocap.grounding.evidence import Evidence
from panocap.grounding.model import GroundingModel, network_digests
from panocap.io.files import digest_of
from panocap.io.formats import Format
from panocap.io.tensors import read_tensors, write_tensors
from panocap.runtime.locks import lock
from panocap.runtime.progress import track

FORMAT = Format("evidence", 1)


def remembered(model: GroundingModel, photos: Sequence[Photo], folder: Path) -> Iterator[Evidence]:
    """Each photo's evidence, in order. The name of `folder` stands for the code behind it."""
    folder /= f"{digest_of(network_digests(model.names))}-{model.hardware.precision}"

    def path(photo: Photo) -> Path:
        return folder / f"{photo.sha256 or photo.crc32}{'.turned' * photo.turned}.safetensors"

    folder.mkdir(parents=True, exist_ok=True)
    with lock(folder):
        new = list({path(photo): photo for photo in photos if not path(photo).exists()}.values())
        evidence = track(model.networks.see(pictures(new)), "photos", len(new))
        for photo, seen in zip(new, evidence, strict=True):
            write_tensors(path(photo), FORMAT.header(), vars(seen))
    for photo in photos:
        stored = Evidence(**read_tensors(path(photo), FORMAT)[1])
        yield stored.map(lambda tensor: tensor.to(model.hardware.device))
