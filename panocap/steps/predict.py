"""Caption the photos of one split with one model."""

from pathlib import Path

import numpy as np
import torch

from panocap.config.schema import Decoding, Precision
from panocap.data.entries import read_captions
from panocap.data.words import join
from panocap.features.bank import Bank
from panocap.io.files import write_json
from panocap.io.formats import Json, write_lines
from panocap.models import attended
from panocap.models.beam import attention_of, beam_search
from panocap.models.file import ModelFile, views_of
from panocap.networks.hardware import claim
from panocap.runtime.progress import Progress


def predict(
    decoder: str,
    decoding: Decoding,
    split: str,
    precision: Precision,
    model: Path,
    captions: Path,
    stores: list[Path],
    device: str,
    predictions: Path,
    attention: Path,
) -> None:
    entries, file = read_captions(captions, split), ModelFile.read(model, trusted=decoder)
    attend = file.architecture.attend
    records: list[Json] = []
    torch.manual_seed(0)  # Hard attention may sample.
    with claim(device, precision) as hardware, hardware.autocast():
        bank = Bank(stores, [e.id for e in entries], views_of(file.architecture), hardware.device)
        bank.check_recipe(file.recipe, file.networks, model)
        network, progress = file.model.to(hardware.device), Progress("photos", len(entries))
        for batch in bank.batches(np.arange(len(entries))):
            best = [found[0] for found in beam_search(network, batch, decoding)]
            weights = attention_of(network, batch, attend, [found.words for found in best])
            records += [
                attended.as_record(file.vocabulary.decode(found.words), found.log_probability, own)
                for found, own in zip(best, weights, strict=True)
            ]
            progress.advance(len(batch))
    pairs = list(zip(entries, records, strict=True))
    header = attended.FORMAT.header(precision=hardware.precision)
    write_lines(attention, header, ({"id": entry.id, **record} for entry, record in pairs))
    write_json(
        predictions, [{"image_id": e.image_id, "caption": join(r["words"])} for e, r in pairs]
    )
