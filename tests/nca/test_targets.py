import numpy as np
import pytest
from PIL import Image, ImageDraw

from weightbook import nca
from weightbook.common.errors import WeightbookError

pytestmark = pytest.mark.filterwarnings("error")


def flag(background=(0, 0, 0, 0), scale=1):
    """An asymmetric subject, 200×100 in a larger canvas, with a white spot inside it."""
    image = Image.new("RGBA", (300, 240), background)
    pen = ImageDraw.Draw(image)
    pen.rectangle([40, 60, 239, 109], fill=(200, 40, 40))
    pen.rectangle([40, 110, 89, 159], fill=(40, 40, 200))
    pen.rectangle([180, 75, 199, 94], fill="white")
    return image.resize((300 * scale, 240 * scale), Image.Resampling.NEAREST)


def expected():
    target = np.zeros((20, 40, 4), np.float32)
    target[:10], target[10:, :10] = np.array([[200, 40, 40, 255], [40, 40, 200, 255]]) / 255
    target[3:7, 28:32] = 1
    return target


def turned_jpeg(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    flag("white").convert("RGB").rotate(90, expand=True).save(path, quality=95, exif=exif)


SAVERS = {
    "alpha.png": lambda p: flag().save(p),
    "hidden-colour.PNG": lambda p: flag((0, 255, 0, 0)).save(p),
    "palette.png": lambda p: flag().quantize(8).save(p),
    "opaque-alpha.png": lambda p: flag("white").save(p),
    "on-green.bmp": lambda p: flag("green").convert("RGB").save(p),
    "turned.jpg": turned_jpeg,
    "cmyk.jpg": lambda p: flag("white").convert("CMYK").save(p, quality=95),
    "large.jpg": lambda p: flag("white", 14).convert("RGB").save(p),
    "large.png": lambda p: flag(scale=8).save(p),
    "lossy.webp": lambda p: flag().save(p),
    "transparent.gif": lambda p: flag().save(p),
    "misnamed.jpg": lambda p: flag().save(p, "PNG"),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_picture_saved_any_way_gives_the_same_target(name, tmp_path):
    SAVERS[name](tmp_path / name)
    target = nca.load_target(tmp_path / name)
    assert target.dtype == np.float32
    assert abs(target.shape[0] - 20) <= 1
    assert np.abs(target[:20] - expected()).mean() < (0.03 if name.endswith(("jpg", "webp")) else 0.005)


def test_sixteen_bit_grey_is_eight_bit_grey(tmp_path):
    grey = flag("white").convert("L")
    grey.save(tmp_path / "8.png")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "16.png")
    flag().convert("LA").save(tmp_path / "alpha.png")
    for name in ("8.png", "16.png", "alpha.png"):
        target = nca.load_target(tmp_path / name)
        assert np.array_equal(target[..., 3], expected()[..., 3])
        assert target[0, 0, :3] == pytest.approx([88 / 255] * 3)


def test_a_small_picture_is_only_premultiplied(tmp_path):
    rgba = np.random.default_rng(0).integers(256, size=(31, 40, 4), dtype=np.uint8)
    Image.fromarray(rgba).save(tmp_path / "small.png")
    straight = rgba / 255
    premultiplied = np.dstack([straight[..., :3] * straight[..., 3:], straight[..., 3]])
    np.testing.assert_allclose(nca.load_target(tmp_path / "small.png"), premultiplied, atol=1e-6)


def test_a_photograph_is_a_rectangle_and_the_user_is_told_why(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)).save(
        tmp_path / "a.png"
    )
    with pytest.warns(UserWarning, match="no plain background"):
        target = nca.load_target(tmp_path / "a.png")
    assert target.shape == (30, 40, 4)
    assert (target[..., 3] == 1).all()


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda p: None, "Cannot read"),
        (lambda p: p.write_text("hello"), "is not a PNG"),
        (lambda p: (flag().save(p), p.write_bytes(p.read_bytes()[:200])), "damaged"),
        (lambda p: Image.new("RGBA", (9, 9)).save(p), "nothing to grow"),
        (lambda p: Image.new("RGB", (90, 90), "red").save(p), "all one colour"),
        (lambda p: Image.new("1", (10_000, 10_000)).save(p), "megapixels"),
    ],
)
def test_bad_pictures_are_refused(write, message, tmp_path):
    write(tmp_path / "a.png")
    with pytest.raises(WeightbookError, match=message):
        nca.load_target(tmp_path / "a.png")
