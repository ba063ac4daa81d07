import numpy as np
import pytest

from edgecrack.data.dataset import split_names


def only_mask(build, labels, *shapes, values=()):
    build.image("images/a.jpg")
    labels.cvat({"a.jpg": "\n".join(shapes)})
    return build.masks(*values)["images/a.jpg"]


def test_a_polygon_a_polyline_and_an_image_without_cracks(build, labels, caplog):
    line = labels.cvat_shape("polyline", [(-9, 20), (30, 20), (70, 20)])
    for stem in "abcd":
        build.image(f"images/{stem}.jpg")
    labels.cvat({"a.jpg": labels.cvat_shape(), "b.jpg": line, "c.jpg": ""})
    masks = build.masks()
    assert (masks["images/a.jpg"] == build.crack).all() and not masks["images/c.jpg"].any()
    assert masks["images/b.jpg"][15:25].all() and masks["images/b.jpg"].sum() == 640
    assert "drawn 10 px wide: images/b.jpg" in caplog.text
    assert "images that no CVAT file lists are left out (1): images/d.jpg" in caplog.text


def test_a_masks_runs_go_along_the_rows_of_its_box(build, labels):
    shape = '<mask label="crack" rle="0, 2, 3, 1" left="10" top="20" width="3" height="2"/>'
    assert np.argwhere(only_mask(build, labels, shape)).tolist() == [[20, 10], [20, 11], [21, 12]]


def test_an_ellipse_turns_clockwise_and_points_are_not_joined(build, labels):
    shape = '<ellipse label="crack" cx="32" cy="24" rx="20" ry="4" rotation="45"/>'
    mask = only_mask(build, labels, shape)
    assert mask.sum() == pytest.approx(np.pi * 20 * 4, rel=0.05)
    assert mask[34, 42] and not mask[14, 42]
    mask = only_mask(build, labels, labels.cvat_shape("points", [(10, 10), (50, 10)]))
    assert mask[10, 10] and mask[10, 50] and not mask[10, 30]


@pytest.mark.parametrize(("z_order", "erased"), [(1, True), (0, False), (-1, False)])
def test_background_on_top_erases(build, labels, z_order, erased):
    hole = labels.cvat_shape("polygon", [(0, 0), (9, 0), (9, 48), (0, 48)], "background", z_order)
    build.crack[:, : 9 * erased] = False
    assert (only_mask(build, labels, labels.cvat_shape(), hole) == build.crack).all()


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ('box xtl="1" ytl="1" xbr="9" ybr="9"', "is a box"),
        ("skeleton", "is a 'skeleton', which marks no area"),
        ('polygon points="1,5,2,5;3,5,4,5"', "has points that are not pairs"),
        ('ellipse cx="1" cy="nan"', "has no usable number for `cy`"),
        ('mask rle="1, 2" left="0" top="0" width="2" height="2"', "has run lengths that do not"),
        ('mask rle="0, 4" left="64" top="0" width="2" height="2"', "has a mask that lies outside"),
    ],
)
def test_a_shape_that_cannot_be_a_crack_matters_only_in_that_class(build, labels, shape, message):
    shapes = labels.cvat_shape(), f'<{shape} label="Pothole"/>'
    assert (only_mask(build, labels, *shapes, values=["crack"]) == build.crack).all()
    assert "Pass --crack-values crack" in build.error()
    assert f"Shape 2 of 'a.jpg' in annotations.xml {message}" in build.error("pothole")


def test_tags_are_named_and_a_tagged_crack_never_passes_for_uncracked_road(build, labels, caplog):
    assert only_mask(build, labels, labels.cvat_shape(), '<tag label="cracked"/>').any()
    assert "tags mark no area, and are passed over: images/a.jpg" in caplog.text
    assert not only_mask(build, labels, '<tag label="no crack"/>').any()
    labels.cvat({"a.jpg": '<tag label="cracked"/>'})
    assert "has the tag 'cracked', but no shape" in build.error()


def test_a_projects_subsets_are_its_splits(build, labels):
    subsets = "Train", "default", "Validation", "Test"
    for subset in subsets:
        build.image(f"images/{subset}/frame_000000.PNG")
    labels.cvat({f'name="frame_000000" subset="{s}"': labels.cvat_shape() for s in subsets})
    folders = [[name.split("/")[1] for name in part] for part in split_names(build.open()).values()]
    assert folders == [["Train", "default"], ["Validation"], ["Test"]]


def test_tasks_that_lie_side_by_side_keep_their_images_and_subsets(build, labels):
    for task, subset in ("one", "Train"), ("two", "Validation"):
        build.image(f"{task}/images/a.jpg")
        labels.cvat({"a.jpg": ""}, f"{task}/annotations.xml", f"<subset>{subset}</subset>")
    assert split_names(build.open())["val"] == ["two/images/a.jpg"]


def test_what_cannot_be_paired_is_named(build, labels):
    build.image("images/a.jpg")
    labels.cvat({'id="0" name="a.jpg"': "", 'id="1" name="a.jpg"': "", "b.jpg": ""})
    assert "lists 'a.jpg' twice" in build.error()
    assert "names 'b.jpg', which is not in the folder" in build.error()
    build.text("annotations.xml", '<annotations><track label="crack"/></annotations>')
    assert "holds tracks" in build.error() and '"CVAT for images"' in build.error()
    build.text("annotations.xml", "\n\n<annotations>\n<image></annotations>")
    assert "annotations.xml, line 4, is not valid XML: mismatched tag" in build.error()
