import numpy as np
import pytest
from PIL import Image

from edgecrack.data.dataset import split_names

BLACK, RED, GREEN, VOID = (0, 0, 0), (128, 0, 0), (0, 128, 0), (224, 224, 192)
LABELMAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncrack:{}::\npothole:{}::\n"


def indexed(numbers, *colours):
    picture = Image.fromarray(numbers.astype(np.uint8))
    palette = [*colours, *[BLACK] * (255 - len(colours)), VOID]
    picture.putpalette([value for colour in palette for value in colour])
    return picture


def painted(numbers, *colours):
    return indexed(numbers, *colours).convert("RGB")


def write(build, mask, stems="a", home=""):
    for stem in stems:
        build.image(f"{home}JPEGImages/{stem}.jpg")
        build.image(f"{home}SegmentationClass/{stem}.png", mask)


def only_mask(build, *values):
    (mask,) = build.masks(*values).values()
    return mask


@pytest.fixture
def numbers(build):
    """A crack with a void border, as VOC draws one."""
    numbers = np.zeros((48, 64), np.uint8)
    numbers[9:19, 4:51] = 255
    numbers[build.crack] = 1
    return numbers


@pytest.mark.parametrize("home", ["", "VOCdevkit/VOC2012/"])
@pytest.mark.parametrize("form", ["palette", "colours", "grey", "optimised", "own palette"])
def test_void_is_no_class(build, numbers, caplog, form, home):
    forms = {
        "palette": indexed(numbers, BLACK, RED),
        "colours": painted(numbers, BLACK, RED),
        "grey": numbers,
        "optimised": indexed(np.where(numbers == 255, 1, 2 - 2 * numbers), RED, VOID, BLACK),
        "own palette": indexed(numbers, (9, 9, 90), (255, 255, 0)),
    }
    write(build, forms[form], home=home)
    assert (only_mask(build) == build.crack).all()
    assert "void pixels (255) count as uncracked road" in caplog.text
    assert (only_mask(build, 1, 255) == (numbers > 0)).all()


def test_black_is_the_background_wherever_it_is_in_the_palette(build):
    write(build, indexed(~build.crack, (255, 0, 0), BLACK))
    assert (only_mask(build) == build.crack).all()


@pytest.mark.parametrize("labelmap", ["", "background:0,0,0::\ncrack:250,50,83::"])
@pytest.mark.parametrize("levels", [(0, 255), (255, 0), (0, 200)])
def test_two_grey_levels_are_read_as_in_any_mask(build, levels, labelmap):
    write(build, np.array(levels, np.uint8)[build.crack * 1])
    build.text("labelmap.txt", labelmap)
    assert (only_mask(build) == build.crack).all()


@pytest.mark.parametrize("form", [indexed, painted, lambda numbers, *_: numbers])
def test_labelmap_tells_colours_of_one_brightness_apart(build, numbers, form):
    numbers[40:, :9] = 2
    write(build, form(numbers, BLACK, (255, 0, 0), (0, 130, 0)))
    build.text(
        "labelmap.txt", "\ufeff" + LABELMAP.format("255,0,0", " 0; 130\t0").replace("\n", "\r\n")
    )
    assert "the classes 'crack' (1) and 'pothole' (2)" in build.error()
    assert (only_mask(build, "Crack") == build.crack).all()
    assert (only_mask(build, 2) == (numbers == 2)).all()


@pytest.mark.parametrize(
    ("name", "text", "colours"),
    [
        ("labelmap.txt", "Crack:255,255,255::\nbackground:0,128,0::", (GREEN, (255, 255, 255))),
        ("labelmap.txt", "D00: thin:128,0,0::", (BLACK, RED)),
        ("labelmap.txt", "background:::\ncrack:::", (BLACK, RED)),
        ("class_names.txt", "_background_\npothole\ncrack", (BLACK, GREEN)),
        ("classes.txt", "crack\npothole", (BLACK, RED)),
    ],
)
def test_the_background_is_known_by_its_name_or_by_being_black(build, name, text, colours):
    write(build, painted(build.crack, *colours))
    build.text(name, text)
    assert (only_mask(build) == build.crack).all()


def test_potholes_alone_are_not_taken_for_cracks(build):
    write(build, painted(build.crack, BLACK, GREEN))
    build.text("labelmap.txt", LABELMAP.format("128,0,0", "0,128,0"))
    assert "unclear which mean crack" in build.error()
    assert not only_mask(build, "crack").any()


@pytest.mark.parametrize(
    ("colours", "message"),
    [
        (("1,2,3", "4,5,6"), "a.png has the colour 128,0,0, which labelmap.txt lacks"),
        (("128,0,0", "128,0,0"), "gives 'crack' and 'pothole' the same colour"),
        (("128,0", "4,5,6"), "has the line 'crack:128,0::'"),
    ],
)
def test_a_labelmap_that_does_not_settle_the_colours_is_named(build, colours, message):
    write(build, painted(build.crack, BLACK, RED))
    build.text("labelmap.txt", LABELMAP.format(*colours))
    assert message in build.error()


@pytest.mark.parametrize("line", ["{}", "{}.jpg \r", "/JPEGImages/{0}.jpg /Class/{0}.png"])
def test_image_sets_give_the_splits(build, caplog, line):
    write(build, build.crack, ["a", "b", "day/a", "c", "d", "unlisted"])
    build.image("JPEGImages/boxes.jpg")
    lists = {"train": ["a"], "val": ["day/a"], "trainval": ["a", "b", "day/a"], "Test": "cdz"}
    for name, ids in lists.items():
        build.text(f"ImageSets/Segmentation/{name}.txt", "\n".join(map(line.format, ids)))
    parts = [[name[11:-4] for name in part] for part in split_names(build.open()).values()]
    assert parts == [["a", "b"], ["day/a"], ["c", "d"]]
    assert "without a mask are left out (1): JPEGImages/boxes.jpg" in caplog.text
    assert "in no image list are left out (1): JPEGImages/unlisted.jpg" in caplog.text
    assert "Test.txt lists images that are not in the folder (1)" in caplog.text


def test_cvat_writes_no_mask_for_uncracked_road_and_voc_none_for_its_test_split(build, caplog):
    write(build, painted(build.crack, BLACK, RED), ["road 1"])
    for stem in "bc":
        build.image(f"JPEGImages/{stem}.jpg")
    build.text("ImageSets/Segmentation/default.txt", "road 1\nb\n")
    build.text("ImageSets/Segmentation/test.txt", "c\n")
    assert list(build.masks()) == ["JPEGImages/road 1.jpg"]
    build.text("labelmap.txt", LABELMAP.format("128,0,0", "0,128,0"))
    cracked = {name[11:]: mask.any() for name, mask in build.masks().items()}
    assert cracked == {"road 1.jpg": True, "b.jpg": False}
    assert "count as free of cracks (1): JPEGImages/b.jpg" in caplog.text


def test_an_export_without_its_images_is_reported(build):
    build.image("SegmentationClass/a.png", build.crack)
    assert '"Save images"' in build.error()
    build.image("images/a.jpg")
    assert (only_mask(build) == build.crack).all()
