import numpy as np
import pytest


@pytest.fixture(params=["JSON", "JSON-MIN"])
def export(request, labels):
    def write(*tasks):
        labels.json("project-1.json", tasks if request.param == "JSON" else labels.json_min(tasks))

    return write


@pytest.mark.parametrize(
    ("address", "file"),
    [
        ("/data/upload/3/0a1b2c3d-road_1.jpg", "0a1b2c3d-road_1.jpg"),
        ("/data/upload/3/0a1b2c3d-road_1.jpg", "road (1).JPG"),
        ("upload/3/0a1b2c3d-20240501-a.jpg", "20240501-a.jpg"),
        ("/storage-data/uploaded/?filepath=upload/3/0a1b2c3d-a.jpg", "99ff00aa__0a1b2c3d-a.jpg"),
        ("/data/local-files/?d=Users%5Cme%5Croad%201.jpg", "road 1.jpg"),
        ("https://roads.example/a.jpg?X-Amz-Signature=1/2", "a.jpg"),
        ("s3://bucket/day/a.jpg", "99ff00aa__a.jpg"),
    ],
)
def test_the_image_is_found_from_its_address_in_json_and_coco(build, labels, address, file):
    build.image(f"images/{file}")
    labels.json("project-1.json", [labels.task(address, [labels.result()])])
    assert (build.masks()[f"images/{file}"] == build.crack).all()
    build.path("project-1.json").unlink()
    labels.coco("result.json", [address])
    assert (build.masks()[f"images/{file}"] == build.crack).all()


def test_two_uploads_never_share_a_photograph_and_no_secret_is_shown(build, labels, export):
    build.image("a.jpg")
    addresses = "/0a1b2c3d-a.jpg", "/ffffffff-a.jpg", "https://me:secret@host/b.jpg?sig=secret"
    export(*(labels.task(address, [labels.result()]) for address in addresses))
    message = build.error()
    assert "only a.jpg fits both" in message and "'/b.jpg', which is not in the folder" in message
    assert "secret" not in message.replace(str(build.root), "")


def test_only_submitted_tasks_are_labels(build, labels, export, caplog):
    for stem in "abcd":
        build.image(f"{stem}.jpg")
    skipped = {"result": [labels.result()], "was_cancelled": True}
    export(
        labels.task("a.jpg", [labels.result()]),
        labels.task("b.jpg", skipped, []),
        labels.task("c.jpg", skipped),
        labels.task("d.jpg") | {"predictions": [{"result": [labels.result()]}]},
    )
    assert {name: mask.any() for name, mask in build.masks().items()} == {"a.jpg": 1, "b.jpg": 0}
    assert "nobody has labelled are left out (1): d.jpg" in caplog.text and "c.jpg" in caplog.text
    export(labels.task("d.jpg"))
    assert "No task in project-1.json has a submitted annotation" in build.error()


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_annotations_the_ground_truth_or_the_latest_counts(
    build, labels, export, caplog, order
):
    build.image("a.jpg")
    old = {"result": [labels.result(points=[[0, 0], [100, 0], [100, 100], [0, 100]])]}
    old["updated_at"] = "2024-01-31T07:00:00Z"
    new = {"result": [labels.result()], "updated_at": "2024-02-01T06:00:00Z"}
    export(labels.task("a.jpg", *[old, new][::order]))
    assert (build.masks()["a.jpg"] == build.crack).all()
    assert "the latest is taken (1): a.jpg" in caplog.text
    labels.json("project-1.json", [labels.task("a.jpg", old | {"ground_truth": True}, new)])
    assert build.masks()["a.jpg"].all()


def test_cocos_export_of_two_annotations_is_named(build, labels, caplog):
    build.image("images/a.jpg")
    labels.coco("result.json", ["images\\a.jpg"] * 2)
    assert (build.masks()["images/a.jpg"] == build.crack).all()
    assert "lists these images twice, so their shapes are joined: images/a.jpg" in caplog.text


def test_cocos_export_of_an_unlabelled_task_is_named(build, labels, caplog):
    build.image("images/a.jpg")
    content = labels.coco("result.json", ["../../media/upload/1/0a1b2c3d-a.jpg"])
    labels.json(
        "result.json", content | {"annotations": [], "info": {"contributor": "Label Studio"}}
    )
    assert not build.masks()["images/a.jpg"].any()
    assert "its JSON export tells them apart: 0a1b2c3d-a.jpg" in caplog.text


def test_a_shape_and_its_label_from_two_controls_are_one_region(build, labels, export):
    build.image("a.jpg")
    box = labels.result("rectanglelabels", "pothole", x=1, y=1, width=9, height=9)
    export(labels.task("a.jpg", [labels.result("polygon", None), labels.result("labels"), box]))
    assert "the classes 'crack' and 'pothole'" in build.error()
    assert (build.masks("crack")["a.jpg"] == build.crack).all()
    assert "Region 2 of 'a.jpg' in project-1.json is a box" in build.error("pothole")


def test_cracks_that_crack_values_passes_over_are_named(build, labels, export, caplog):
    build.image("a.jpg")
    others = [labels.result(label=name, points=[[n, n]]) for n, name in enumerate(["", "Cracks"])]
    export(labels.task("a.jpg", [labels.result(), *others]))
    assert (build.masks("crack")["a.jpg"] == build.crack).all()
    assert "--crack-values leaves 'Cracks' and 'no label' as background" in caplog.text


def test_a_brushs_soft_edge_is_cut_halfway(build, labels, export):
    build.image("a.jpg")
    rng = np.random.default_rng(0)
    for alpha in rng.integers(0, 256, (48, 64)), np.full((48, 64), 255), np.zeros((48, 64), int):
        export(labels.task("a.jpg", [labels.result("brushlabels", rle=labels.brush(alpha))]))
        assert (build.masks()["a.jpg"] == (alpha > 127)).all()
    export(labels.task("a.jpg", [labels.result("brushlabels", rle=labels.brush(alpha)[:-1])]))
    assert "has a brush mask that is cut off" in build.error()


def test_a_brush_with_colours_is_read_by_its_alpha(build, labels):
    build.image("a.jpg")
    header = f"{4 * 64 * 48:032b}00111" + "0010001101111111"
    two_pixels = "000111" + "".join(f"{v:08b}" for v in (255, 0, 0, 0, 0, 9, 0, 153))
    bits = (header + two_pixels + f"111{4 * 64 * 48 - 9:016b}00000000").ljust(160, "0")
    result = labels.result("brushlabels", rle=list(int(bits, 2).to_bytes(20, "big")))
    labels.json("a-project.json", [labels.task("a.jpg", [result])])
    assert np.argwhere(build.masks()["a.jpg"]).tolist() == [[0, 1]]


def test_ellipses_and_key_points_are_in_percent_too(build, labels, export):
    build.image("a.jpg")
    oval = labels.result("ellipselabels", x=50, y=50, radiusX=25, radiusY=12.5, rotation=90)
    export(labels.task("a.jpg", [oval, labels.result("keypointlabels", x=12.5, y=25, width=1)]))
    mask = build.masks()["a.jpg"]
    assert np.flatnonzero(mask[:, 32]).tolist() == list(range(8, 40))
    assert np.flatnonzero(mask[24]).tolist() == list(range(26, 38)) and mask[12, 8]


def test_what_cannot_be_read_is_named(build, labels):
    build.image("a.jpg")
    pair = labels.task("a.jpg", []) | {"data": {"left": "a.jpg", "right": "b.jpg"}}
    for task, message in [
        (labels.task("a.jpg", [labels.result("vectorlabels", vertices=[])]), "is a vector, which"),
        (labels.task("a.jpg", [labels.result("choices", "Crack", a=1)]), "has the tag 'Crack'"),
        (labels.task("a.jpg", [labels.result() | {"original_width": 32}]), "is 32×48, but a.jpg"),
        (pair, "entry 1, has several images"),
    ]:
        labels.json("project-1.json", [task])
        assert message in build.error()


@pytest.mark.parametrize("folder", ["masks", "."])
def test_brush_pngs_need_the_json_export(build, labels, folder):
    build.image("images/a.jpg")
    build.image(f"{folder}/task-1-annotation-4-by-1-tag-crack-0.png", build.crack)
    assert "does not say which image a mask belongs to" in build.error()
    brush = labels.result("brushlabels", rle=labels.brush(build.crack * 255))
    labels.json("project-1.json", [labels.task("a.jpg", [brush])])
    assert (build.masks()["images/a.jpg"] == build.crack).all()
