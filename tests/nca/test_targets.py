import contextlib
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter

from weightbook import nca
from weightbook.common.errors import WeightbookError

pytestmark = pytest.mark.filterwarnings("error")
PICTURES = Path(__file__).parent / "pictures"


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
        (lambda p: cat(CLEAR, (9, 9, 9, 20)).crop((200, 100, 400, 400)).save(p), "too faint"),
    ],
)
def test_bad_pictures_are_refused(write, message, tmp_path):
    write(tmp_path / "a.png")
    with pytest.raises(WeightbookError, match=message):
        nca.load_target(tmp_path / "a.png")


def cat(background="white", colour=(230, 120, 30), side=400):
    """The subject of pictures/plain.png, near enough."""
    image = Image.new("RGBA", (400, 400), background)
    pen = ImageDraw.Draw(image)
    pen.ellipse([90, 120, 320, 320], fill=colour)
    pen.polygon([(110, 170), (120, 50), (175, 135)], fill=colour)
    pen.ellipse([140, 180, 168, 208], fill="black")
    return image.resize((side, side), Image.Resampling.BOX)


def drawn(image, shape, *place, **style):
    getattr(ImageDraw.Draw(image), shape)(*place, **style)
    return image


def over(background, image):
    corner = [(outer - inner) // 2 for outer, inner in zip(background.size, image.size, strict=True)]
    background.alpha_composite(image, tuple(corner))
    return background


def canvas(width, height, colour=(0, 0, 0, 0)):
    return Image.new("RGBA", (width, height), colour)


def greys(levels):
    return Image.fromarray(np.broadcast_to(levels, (400, 400)).clip(0, 255).astype(np.uint8)).convert("RGBA")


def with_alpha(image, alpha):
    image.putalpha(alpha)
    return image


CLEAR, EDGE, (Y, X) = (0, 0, 0, 0), [0, 0, 399, 399], np.indices((400, 400))
SURROUNDINGS = {
    "soft edge.png": lambda: drawn(cat(), "rectangle", EDGE, outline=(255, 255, 255, 128)),
    "not quite opaque.png": lambda: with_alpha(cat(), 240),
    "very round corners.png": lambda: with_alpha(
        cat("navy"), drawn(Image.new("L", (400, 400)), "rounded_rectangle", EDGE, 60, fill=255)
    ),
    "window with a shadow.png": lambda: over(
        over(canvas(520, 520), canvas(440, 440, (0, 0, 0, 90))).filter(ImageFilter.GaussianBlur(15)), cat()
    ),
    "hairline frame.jpg": lambda: drawn(cat(), "rectangle", EDGE, outline="grey"),
    "thick frame.jpg": lambda: over(canvas(560, 560, "brown"), cat()),
    "frame of 3%.png": lambda: drawn(cat(), "rectangle", EDGE, outline="blue", width=13),
    "inset frame.png": lambda: drawn(cat(), "rectangle", [20, 20, 379, 379], outline="black", width=3),
    "round frame.png": lambda: drawn(cat(), "rounded_rectangle", EDGE, 20, outline="black", width=2),
    "frame and mat.png": lambda: over(canvas(500, 500, "black"), over(canvas(460, 460, "tan"), cat())),
    "letterbox.jpg": lambda: over(canvas(400, 860, "black"), cat()),
    "title bar.png": lambda: drawn(cat(), "rectangle", [0, 0, 399, 28], fill="steelblue"),
    "scanner's edge.jpg": lambda: drawn(cat(), "rectangle", [394, 0, 399, 399], fill="black"),
    "dust.png": lambda: drawn(cat(CLEAR), "point", [(2, 3), (390, 40), (200, 335), (30, 380)], fill="black"),
    "signature.png": lambda: drawn(cat(CLEAR), "text", (340, 380), "A. N. 2026", fill="black"),
    "watermark.jpg": lambda: drawn(cat(), "text", (8, 375), "stock picture", fill="grey", font_size=16),
    "small on a large page.png": lambda: over(canvas(1400, 1400), cat(CLEAR, side=200)),
    "lit from one side.jpg": lambda: over(greys(250 - X / 8 - Y / 16), cat(CLEAR)),
    "vignette.jpg": lambda: over(greys(255 - ((X - 200) ** 2 + (Y - 200) ** 2) / 8000), cat(CLEAR)),
    "grain.png": lambda: over(greys(np.random.default_rng(0).normal(235, 5, (400, 400))), cat(CLEAR)),
    "chequered.jpg": lambda: over(greys(255 - 51 * ((X // 16 + Y // 16) % 2)), cat(CLEAR)),
}


def loaded(image, path):
    image.convert("RGB" if path.suffix == ".jpg" else "RGBA").save(path)
    return nca.load_target(path)


def assert_same_subject(target, expected, rmse=0.1):
    iou, error, _ = nca.compare(nca.on_grid(target), nca.on_grid(expected))
    assert iou > 0.94
    assert error < rmse


@pytest.mark.parametrize("name", SURROUNDINGS)
def test_what_surrounds_a_subject_is_left_out(name, tmp_path):
    assert_same_subject(loaded(SURROUNDINGS[name](), tmp_path / name), loaded(cat(CLEAR), tmp_path / "a.png"))


@pytest.mark.parametrize("name", ["one_soft_pixel", "screenshot_round_corners", "framed", "stray_pixel"])
def test_saved_pictures_give_the_plain_subject(name):
    assert_same_subject(nca.load_target(PICTURES / f"{name}.png"), nca.load_target(PICTURES / "plain.png"))


def test_a_subject_near_its_backgrounds_colour_is_found(tmp_path):
    white = nca.load_target(PICTURES / "white_cat_on_white.jpg")
    assert_same_subject(white, nca.load_target(PICTURES / "plain.png"), rmse=1)
    for background, colour in ("white", (247, 247, 247)), ((30, 30, 30), (42, 42, 44)):
        target = loaded(cat(background, colour), tmp_path / "a.jpg")
        assert_same_subject(target, loaded(cat(CLEAR, colour), tmp_path / "a.png"))
    with pytest.warns(UserWarning, match="can be told from its background"):
        loaded(cat("white", "white"), tmp_path / "a.jpg")


@pytest.mark.parametrize("background", [CLEAR, "white"])
def test_a_rectangular_subject_is_not_taken_for_a_frame(background, tmp_path):
    tile = drawn(canvas(300, 300, "red"), "ellipse", [100, 100, 200, 200], fill="blue")
    target = loaded(over(canvas(400, 400, background), tile), tmp_path / "a.png")
    assert target[..., 3].min() == 1
    assert (target[2, 2].tolist(), target[20, 20].tolist()) == ([1, 0, 0, 1], [0, 0, 1, 1])


def test_separate_parts_of_a_subject_stay(tmp_path):
    mark = drawn(canvas(400, 400), "rectangle", [180, 20, 219, 299], fill="red")
    target = loaded(drawn(mark, "ellipse", [190, 320, 210, 339], fill="red"), tmp_path / "a.png")
    assert target.shape == (40, 5, 4)
    assert target[36, 2, 3] == 0 < target[39, 2, 3]


@pytest.mark.parametrize("name", ["thin_line_art.png", "on paper.jpg", "huge.png"])
def test_thin_lines_are_drawn_thick_enough_to_live(name, tmp_path):
    side, paper = (3000, CLEAR) if name == "huge.png" else (800, "white")
    circle = drawn(canvas(side, side, paper), "ellipse", [40, 40, side - 40, side - 40], outline="black")
    target = nca.load_target(PICTURES / name) if name.startswith("thin") else loaded(circle, tmp_path / name)
    dark = nca.picture(target).max(axis=-1) < 0.7
    radius = np.hypot(*(np.indices(dark.shape) - 19.5))
    assert dark[np.abs(radius - 19.25) < 0.5].all()
    assert not dark[np.abs(radius - 19.25) > 1.5].any()


def test_a_thin_string_still_joins_a_balloon_to_its_weight(tmp_path):
    balloon = drawn(canvas(800, 800), "ellipse", [250, 0, 550, 300], fill="red")
    balloon = drawn(
        drawn(balloon, "line", [400, 300, 400, 720], fill="black"),
        "rectangle",
        [350, 720, 450, 799],
        fill="blue",
    )
    assert loaded(balloon, tmp_path / "a.png")[..., 3].max(axis=1).min() > 0.5


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 3, 7, 41, 130]), st.sampled_from([1, 2, 9, 90]))
def test_any_small_picture_gives_a_target_or_a_message(tmp_path_factory, seed, rows, columns):
    rng = np.random.default_rng(seed)
    palette = rng.choice([0, 20, 250, 255], (3, 4), p=[0.2, 0.1, 0.2, 0.5]).astype(np.uint8)
    Image.fromarray(palette[rng.choice(3, (rows, columns), p=rng.dirichlet([0.3] * 3))]).save(
        path := tmp_path_factory.getbasetemp() / "any.png"
    )
    with contextlib.suppress(WeightbookError), warnings.catch_warnings(action="ignore", category=UserWarning):
        target = nca.load_target(path)
        assert max(target.shape[:2]) <= 40
        assert (target[..., :3] <= target[..., 3:] + 1e-5).all()
        assert (target[..., 3] > 0.1).any()
