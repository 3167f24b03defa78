"""Caption the photos of one split with one model."""

from pathlib import Path

import numpy as np
import torch

from panocap.config.schema import Decoding, Precision
from panocap.data.entries import read_captions
from panocap.data.words import join
from panocap.features.loader import FeatureLoader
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
    attend, decoding = file.architecture.attend, file.search_settings(decoding)
    records: list[Json] = []
    torch.manual_seed(0)  # Hard attention may sample.
    with claim(device, precision) as hardware, hardware.autocast():
        loader = FeatureLoader(
            stores, [e.id for e in entries], views_of(file.architecture), hardware.device
        )
        loader.check_recipe(file.recipe, file.networks, model)
        network, progress = file.model.to(hardware.device), Progress("photos", len(entries))
        for batch in loader.batches(np.arange(len(entries))):
            best = [ranked[0] for ranked in beam_search(network, batch, decoding)]
            weights = attention_of(network, batch, attend, [caption.tokens for caption in best])
            records += [
                attended.as_record(caption.words, caption.log_probability, by_view)
                for caption, by_view in zip(best, weights, strict=True)
            ]
            progress.advance(len(batch))
    pairs = list(zip(entries, records, strict=True))
    header = attended.FORMAT.header(precision=hardware.precision)
    write_lines(attention, header, ({"id": entry.id, **record} for entry, record in pairs))
    write_json(
        predictions, [{"image_id": e.image_id, "caption": join(r["words"])} for e, r in pairs]
    )
