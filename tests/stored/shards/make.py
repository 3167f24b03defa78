"""Writes shards.tar.xz with the real img2dataset and `datasets`, from drawn pictures on loopback.

Run it where those two are installed. It was last run with versions 1.47.0 and 5.2.0.
"""

import csv
import tarfile
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import datasets
import img2dataset
from PIL import Image, ImageDraw

COLOURS = ["red", "green", "blue", "yellow", "white"]

if __name__ == "__main__":
    source, out = Path(tempfile.mkdtemp()), Path(tempfile.mkdtemp())
    for colour in COLOURS:
        ImageDraw.Draw(picture := Image.new("RGB", (64, 48))).ellipse((8, 8, 40, 40), colour)
        picture.save(source / f"{colour}.png")
    captions = [f"A {colour} ball. A dog sits by it." for colour in COLOURS]
    handler = partial(SimpleHTTPRequestHandler, directory=source)
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    urls = [f"http://127.0.0.1:{server.server_port}/{name}.png" for name in (*COLOURS, "lost")]
    with (source / "list.csv").open("w") as file:
        csv.writer(file).writerows([("url", "text"), *zip(urls, [*captions, "Lost."], strict=True)])
    for layout in ("webdataset", "parquet", "files"):
        img2dataset.download(
            str(source / "list.csv"),
            input_format="csv",
            caption_col="text",
            output_folder=str(out / layout),
            output_format=layout,
            resize_mode="no",
            number_sample_per_shard=3,
            thread_count=1,
        )
    columns = {
        "image": [
            {"path": f"{c}.png", "bytes": (source / f"{c}.png").read_bytes()} for c in COLOURS
        ],
        "captions": [[caption, "A round thing."] for caption in captions],
        "image_id": list(range(10, 15)),
    }
    rows = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
    for split, part in (("train", [0, 1, 2]), ("test", [3, 4])):
        rows.select(part).to_parquet(out / f"hub/data/{split}-00000-of-00001.parquet", batch_size=2)
    with tarfile.open(Path(__file__).with_name("shards.tar.xz"), "w:xz") as archive:
        for folder in sorted(out.iterdir()):
            archive.add(folder, folder.name)
