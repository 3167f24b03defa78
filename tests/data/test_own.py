import json
import zipfile

import openpyxl
import pytest
from PIL import Image

from panocap.cli import main
from panocap.data.finder import Finder
from panocap.data.photos import read_images
from panocap.data.sources import own
from panocap.runtime.errors import PanocapError
from panocap.stages.data import list_images
from tests.support.makers import DEFAULTS, changed, encoded, picture

HOLDOUT = DEFAULTS.data.holdout
A, B = 'Un café, très "noir"; chaud', ["A dog", "一只狗"]
ESCAPED = A.replace('"', '""')
FORMATS = {
    "csv": f'image,caption\na.jpg,"{ESCAPED}"\nb.jpg,A dog\nb.jpg,一只狗\n',
    "excel": f'\ufeffsep=;\r\nMy photos;\r\n;\r\nFile Name;Description\r\na.jpg;"{ESCAPED}"\r\nb.jpg;A dog\r\nb.jpg;一只狗\r\n;\r\n',  # noqa: E501
    "unquoted": f"image,caption\na.jpg,{A}\nb.jpg,A dog\nb.jpg,一只狗",
    "wide": f"id\tphoto\tcaption_1\tCaption 2\n1\ta.jpg\t{A}\t\n2\tb.jpg\tA dog\t一只狗\n",
    "bare": f"a.jpg\t{A}\nb.jpg\tA dog\nb.jpg\t一只狗\n",
    "lists": f'filename,captions\na.jpg,"{ESCAPED}"\nb.jpg,"{B}"\n',
    "flickr": f"a.jpg#0\t{A}\nb.jpg#0\tA dog\nb.jpg#1\t一只狗\n",
    "spaced": f"My captions\n\na.jpg#0 {A}\nb.jpg#0 A dog\nb.jpg#1 一只狗\n",
    "resaved": f'"{ESCAPED}","a.jpg#0"\nA dog,b.jpg#0\n一只狗,b.jpg#1\n',
    "lines": "\n".join(
        map(json.dumps, [{"file_name": "a.jpg", "text": A}, {"file_name": "b.jpg", "text": B}])
    ),
    "mapping": json.dumps({"a.jpg": A, "b.jpg": B}),
    "coco": json.dumps(
        {
            "images": [{"id": "x", "file_name": "a.jpg"}, {"id": 2, "file_name": "b.jpg"}],
            "annotations": [
                {"image_id": i, "caption": c} for i, c in zip(("x", 2, 2), (A, *B), strict=True)
            ],
        }
    ),
    "karpathy": json.dumps(
        {
            "images": [
                {"filename": f, "sentences": [{"raw": c} for c in cs]}
                for f, cs in (("a.jpg", [A]), ("b.jpg", B))
            ]
        }
    ),
}


def understood(path, content=None, finder=None):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return own.understand(path, finder, HOLDOUT)


def captions(reading):
    assert not reading.problems
    return {entry.file: entry.references for entry in reading.entries}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same(name, encoding, tmp_path):
    reading = understood(tmp_path / "captions", FORMATS[name].encode(encoding))
    assert captions(reading) == {"a.jpg": [A], "b.jpg": B}


def test_a_workbook_with_a_title_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this file"])
    sheet = book.create_sheet("Data")
    for row in (["Holiday"], [], ["Image", "Caption"], [7, A], ["b.jpg", B[0]], [None, B[1]]):
        sheet.append(row)
    sheet.merge_cells("A5:A6")
    book.save(tmp_path / "c.xlsx")
    assert captions(understood(tmp_path / "c.xlsx")) == {"7": [A], "b.jpg": B}


def test_a_legacy_encoding_is_read_or_refused_but_never_garbled(tmp_path):
    text = "image,caption\na.jpg,Un café à côté"
    assert captions(understood(tmp_path / "c", text.encode("cp1252"))) == {
        "a.jpg": ["Un café à côté"]
    }
    for content in (text.encode("mac_roman"), "image,caption\na.jpg,一只小狗".encode("gbk")):
        with pytest.raises(PanocapError, match=r"line 2.*UTF-8"):
            understood(tmp_path / "c", content)


def test_all_problems_are_listed_with_their_rows(tmp_path, capsys):
    rows = [
        "image,caption,split",
        "a.jpg,One,train",
        "a.jpg,Two,test",
        "b.jpg,Three,tset",
        ",Four,",
    ]
    rows += [
        f"c.jpg,{'long ' * 2000},",
        "d.jpg,Five, six,val",
        'e.jpg,"Seven,val',
        "f.jpg,Eight,val",
    ]
    (tmp_path / "c.csv").write_text("\n".join(rows))
    assert main(["inspect", str(tmp_path / "c.csv")]) == 1
    message = capsys.readouterr().err
    for part in ("train (line 2) and test (line 3)", "line 4: the split", "line 5: it names no"):
        assert part in message
    for part in ("line 6: a caption has over", "line 7: it has more cells", "line 8: a quote"):
        assert part in message


def test_what_is_left_out_is_reported(tmp_path, capsys):
    (tmp_path / "a.jpg").write_bytes(encoded(picture()))
    (tmp_path / "c.txt").write_text("a.jpg#0\tOne\na.jpg#1\t\ngone.jpg.1#0\tTwo\n")
    assert main(["inspect", str(tmp_path / "c.txt"), "--images", str(tmp_path), "--json"]) == 0
    output = capsys.readouterr()
    assert json.loads(output.out) == {"image": "a.jpg", "split": "train", "captions": ["One"]}
    assert "line 2: a.jpg has an empty caption" in output.err
    assert "line 3: there is no photo gone.jpg.1" in output.err


def test_two_spellings_of_a_photo_cannot_straddle_splits(tmp_path):
    text = "image,caption,split\nx/a.jpg,One,train\nA.JPG,Two,test"
    assert "one split" in understood(tmp_path / "c", text, Finder([("", "x/a.jpg")])).problems[0]


def test_splits_stay_when_photos_are_added(tmp_path):
    def splits(count, split=lambda i: ""):
        text = "image,caption,split\n" + "\n".join(f"{i}.jpg,A,{split(i)}" for i in range(count))
        return [entry.split for entry in understood(tmp_path / "c", text).entries]

    assert splits(1000)[:50] == splits(50)
    assert 70 < splits(1000).count("val") < 130 and 70 < splits(1000).count("test") < 130
    given = splits(100, lambda i: "test" if i < 5 else "Train")
    assert given[:5] == ["test"] * 5 and set(given[5:]) == {"train", "val"}


def test_only_another_photo_changes_the_digest(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"photo")

    def digest(caption):
        (tmp_path / "c.csv").write_text(f"image,caption\na.jpg,{caption}")
        return own.digests(tmp_path / "c.csv", tmp_path, changed(DEFAULTS.data, source="own"))

    before = digest("One")
    assert digest("Corrected") == before
    (tmp_path / "a.jpg").write_bytes(b"another photo")
    assert digest("One") != before


def test_annotated_photos_keep_the_orientation_of_their_masks(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.jpg").write_bytes(encoded(Image.new("RGB", (40, 20)), orientation=6))
    (tmp_path / "c.csv").write_text("image,caption\na.jpg,A\nb.jpg,B\nc.jpg,C")
    images = [
        {"id": 1, "file_name": "a.jpg", "width": 40, "height": 20},
        {"id": 2, "file_name": "b.jpg", "width": 20, "height": 40},
    ]
    (tmp_path / "m.json").write_text(json.dumps({"images": images, "annotations": []}))
    masks, listed = {"things": [tmp_path / "m.json"]}, tmp_path / "images"
    list_images(
        "own", DEFAULTS.data.limit, False, tmp_path / "c.csv", [tmp_path], HOLDOUT, masks, listed
    )
    assert [photo.load().size for photo in read_images(listed)] == [(40, 20), (20, 40), (20, 40)]


def test_flickr8ks_own_token_file(samples, tmp_path):
    with zipfile.ZipFile(samples / "flickr8k/Flickr8k_text.zip") as archive:
        content = archive.read("Flickr8k.token.txt")
    finder = Finder.over([samples / "flickr8k/Flickr8k_Dataset.zip"])
    reading = understood(tmp_path / "tokens", content, finder)
    wanted = [" ".join(line.split("\t")[1].split()) for line in content.decode().splitlines()]
    assert [text for own in captions(reading).values() for text in own] == wanted
    [note] = reading.notes
    assert "there is no photo 2258277193_586949ec62.jpg.1" in note
