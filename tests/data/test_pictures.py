import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

from panocap.data.decoding import decode
from panocap.data.finder import Finder
from panocap.io.containers import open_container
from panocap.runtime.errors import PanocapError
from tests.support.makers import encoded, picture

RED = Image.new("RGB", (16, 16), (200, 0, 0))


@pytest.mark.parametrize(
    ("image", "kind", "colour"),
    [
        (RED, "PNG", (200, 0, 0)),
        (RED, "WEBP", (200, 0, 0)),
        (RED, "HEIF", (200, 0, 0)),
        (RED.convert("CMYK"), "JPEG", (200, 0, 0)),
        (RED.quantize(), "GIF", (200, 0, 0)),
        (Image.new("L", (16, 16), 90), "JPEG", (90, 90, 90)),
        (Image.new("I;16", (16, 16), 32896), "PNG", (128, 128, 128)),
        (Image.new("RGBA", (16, 16), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("LA", (16, 16), (0, 128)), "PNG", (127, 127, 127)),
    ],
)
def test_any_picture_decodes_to_what_a_viewer_shows(image, kind, colour):
    shown = decode(encoded(image, kind))
    assert shown.mode == "RGB"
    assert shown.getpixel((8, 8)) == pytest.approx(colour, abs=4)


def test_orientation_is_applied_once_and_only_on_request():
    upright = picture()
    content = encoded(upright.transpose(Image.Transpose.ROTATE_90), "PNG", orientation=6)
    assert np.array_equal(decode(content), upright)
    assert decode(content).info == {"size": (64, 48)}
    assert decode(content, upright=False).size == (48, 64)


@pytest.mark.parametrize(
    ("size", "working"), [((4000, 3000), (1333, 1000)), ((1, 1), (1, 1)), ((2000, 10), (1333, 7))]
)
def test_the_working_size_is_capped(size, working):
    shown = decode(encoded(Image.new("RGB", size)))
    assert (shown.size, shown.info["size"]) == (working, size)


def claiming(width, height):
    content = encoded(RED, "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\0\0\0\1Bud1", "not a picture"),
        (encoded(picture(640, 480))[:4000], "damaged"),
        (claiming(20000, 15000), "megapixels"),
        (claiming(90000, 90000), "megapixels"),
    ],
    ids=["empty", "other", "truncated", "large", "huge"],
)
def test_a_bad_picture_gets_its_cause(content, cause):
    with pytest.raises(PanocapError, match=cause):
        decode(content)


@pytest.mark.parametrize("name", ["../x.jpg", "/x.jpg", "a/../../x.jpg"])
def test_an_archive_member_that_leads_outside_is_refused(name, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, "")
    with pytest.raises(PanocapError, match="leads outside"):
        Finder.over([tmp_path / "a.zip"]).find("x.jpg")


def test_an_oversized_file_is_refused_unread(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"12345")
    with pytest.raises(PanocapError, match="the file is over"):
        open_container(tmp_path).read("a.jpg", limit=4)


@pytest.mark.parametrize(
    ("spelling", "found"),
    [
        ("a.jpg", "A.JPG"),
        ("C:\\Users\\me\\photos\\A.JPG", "A.JPG"),
        ("./y/1.jpg", "y/1.jpg"),
        ("photos/x/1.jpg", "x/1.jpg"),
        ("caf\u00e9 'two'.png", "sub/cafe\u0301 'two'.png"),
        ("7", "7.jpg"),
        ("z/1.jpg", None),
    ],
)
def test_photos_are_found_as_people_spell_them(spelling, found):
    names = ["A.JPG", "x/1.jpg", "y/1.jpg", "sub/cafe\u0301 'two'.png", "7.jpg", "7.txt"]
    finder = Finder(("root", name) for name in names)
    assert finder.find(spelling) == (found and ("root", found))
    with pytest.raises(PanocapError, match=r"any of x/1\.jpg, y/1\.jpg"):
        finder.find("1.jpg")
