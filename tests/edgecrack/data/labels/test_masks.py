import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFilter, ImageOps

from edgecrack.data.dataset import open_dataset
from edgecrack_runtime.errors import EdgecrackError


def paint(ground, crack, dtype=np.uint8):
    return lambda mask: Image.fromarray(np.array([ground, crack], dtype)[mask.astype(int)])


def indexed(values, palette):
    image = Image.fromarray(values.astype(np.uint8))
    image.putpalette(palette)
    return image


def smooth(ground, crack):
    return lambda mask: paint(ground, crack)(mask).filter(ImageFilter.SMOOTH)


KINDS = {
    "0-1.png": paint(0, 1),
    "0-255.png": paint(0, 255),
    "1-bit.png": Image.fromarray,
    "16-bit.png": paint(0, 65535, np.uint16),
    "16-bit-0-1.png": paint(0, 1, np.uint16),
    "float.tif": paint(0, 1, np.float32),
    "palette.png": lambda mask: indexed(mask, [0, 0, 0, 128, 0, 0]),
    "palette-white-first.png": lambda mask: indexed(~mask, [255, 255, 255, 0, 0, 0]),
    "palette-all-black.png": lambda mask: indexed(mask, [0] * 768),
    "rgba.png": paint((0, 0, 0, 255), (255, 255, 255, 255)),
    "red-on-transparent.png": paint((255, 255, 255, 0), (255, 0, 0, 128)),
    "black-on-transparent.png": paint((0, 0, 0, 0), (0, 0, 0, 255)),
    "darkest-blue.png": paint((0, 0, 0), (0, 0, 1)),
    "viridis.png": paint((68, 1, 84), (253, 231, 36)),
    "black-on-white.png": paint(255, 0),
    "red-on-white.png": paint((255, 255, 255), (255, 0, 0)),
    "white.jpg": paint(0, 255),
    "grey.jpg": paint(0, 100),
    "black-on-white.jpg": paint(255, 0),
    "anti-aliased.png": smooth(0, 255),
    "anti-aliased-dark.png": smooth((0, 0, 0), (128, 0, 0)),
    "anti-aliased-on-white.png": smooth(255, 0),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_mask_gives_the_same_labels(build, kind, caplog):
    truth = {"a": build.crack, "b": build.crack[::-1], "blank": np.zeros_like(build.crack)}
    for stem, mask in truth.items():
        build.image(f"images/{stem}.png")
        build.image(f"masks/{stem}{kind[-4:]}", KINDS[kind](mask))
    masks = build.masks_of(open_dataset(build.root, seed=0))
    for stem, mask in truth.items():
        assert (masks[f"images/{stem}.png"] == mask).all()
    assert not caplog.text


def test_one_set_may_mix_ways_to_write_true(build):
    for kind in "0-1.png", "0-255.png", "16-bit.png", "white.jpg":
        build.image(f"images/{kind}")
        build.image(f"masks/{kind}", KINDS[kind](build.crack))
    for mask in build.masks_of(open_dataset(build.root, seed=0)).values():
        assert (mask == build.crack).all()


@pytest.mark.parametrize(("other", "crack"), [(204, 255), (1, 2)])
@pytest.mark.parametrize("other_px", [1, 16])
def test_several_classes_need_crack_values(build, other, crack, other_px):
    values = build.crack * np.uint8(crack)
    values[24 : 24 + other_px, 8:32] = other
    build.pairs(["0412", "0413"], mask=values)
    with pytest.raises(EdgecrackError) as caught:
        open_dataset(build.root, seed=0)
    assert str(caught.value).endswith(
        f"masks/0412.png holds the values 0, {other} and {crack}, so it is unclear which mean "
        f"crack.\nPass --crack-values {crack}, or list several."
    )
    for chosen in {crack}, {other}, {other, crack}:
        dataset = open_dataset(build.root, seed=0, crack_values=frozenset(chosen))
        assert (dataset.train[0].read()[1] == np.isin(values, list(chosen))).all()


def test_several_classes_are_noticed_in_jpeg(build):
    values = build.crack * np.uint8(255)
    values[24:40, 8:32] = 128
    for stem in "ab":
        build.image(f"images/{stem}.png")
        build.image(f"masks/{stem}.jpg", values, quality=90)
    with pytest.raises(EdgecrackError, match="values 0, 128 and 255"):
        open_dataset(build.root, seed=0)
    dataset = open_dataset(build.root, seed=0, crack_values=frozenset({255}))
    assert (dataset.train[0].read()[1] == build.crack).all()


def test_classes_that_never_share_a_mask_are_noticed(build):
    build.pairs("a", mask=build.crack * np.uint8(1))
    build.pairs("b", mask=build.crack * np.uint8(2))
    with pytest.raises(EdgecrackError, match=r"a.png and masks/b.png hold the values 0, 1 and 2"):
        open_dataset(build.root, seed=0)


def test_classes_in_a_colour_palette_go_by_index(build):
    values = build.crack * np.uint8(2)
    values[24:40, 8:32] = 1
    build.pairs("ab", mask=indexed(values, [0, 0, 0, 128, 0, 0, 0, 128, 0]))
    with pytest.raises(EdgecrackError, match="values 0, 1 and 2"):
        open_dataset(build.root, seed=0)
    dataset = open_dataset(build.root, seed=0, crack_values=frozenset({2}))
    assert (dataset.train[0].read()[1] == build.crack).all()


def test_a_crack_value_that_no_mask_holds_is_named(build, caplog):
    build.pairs("ab")
    with pytest.raises(EdgecrackError, match="no crack with --crack-values 1"):
        open_dataset(build.root, seed=0, crack_values=frozenset({1}))
    assert "they hold 0 and 255" in caplog.text


def test_a_mask_of_the_other_polarity_is_named(build, caplog):
    build.pairs("ab")
    build.pairs("c", mask=~build.crack)
    open_dataset(build.root, seed=0)
    assert "may be inverted: masks/c.png" in caplog.text


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("mask_is", ["upright", "as stored", "tagged too"])
def test_masks_of_photographs_with_an_exif_rotation(build, caplog, orientation, mask_is):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    build.pairs("b")
    build.image("images/a.png", build.crack, exif=exif)
    with Image.open(build.root / "images/a.png") as stored:
        upright = np.asarray(ImageOps.exif_transpose(stored))
    options = {"exif": exif} if mask_is == "tagged too" else {}
    build.image("masks/a.png", upright if mask_is == "upright" else build.crack, **options)
    mask = build.masks_of(open_dataset(build.root, seed=0))["images/a.png"]
    size_tells = orientation > 4
    assert (mask == (build.crack if mask_is == "as stored" and not size_tells else upright)).all()
    certain = mask_is == "tagged too" or (mask_is == "upright" and size_tells)
    assert ("images/a.png" in caplog.text) != certain
