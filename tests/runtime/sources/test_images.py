"""Still images as phones, industrial cameras and editors save them."""

import io
import struct
import zlib
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.images import ImageSource, read_image
from edgecrack_runtime.sources.listing import list_images

PICTURE = np.zeros((128, 192, 3), np.uint8)
PICTURE[:64, :96], PICTURE[:64, 96:], PICTURE[64:] = (200, 40, 40), (40, 180, 60), (30, 30, 30)
NOISE = np.random.default_rng(0).integers(0, 230, (32, 48, 3), np.uint8)
# By EXIF orientation, what to store.
STORED = {
    1: PICTURE,
    2: PICTURE[:, ::-1],
    3: PICTURE[::-1, ::-1],
    4: PICTURE[::-1],
    5: PICTURE.swapaxes(0, 1),
    6: np.rot90(PICTURE),
    7: PICTURE[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(PICTURE, -1),
}


def assert_shows_the_picture(image):
    assert image.shape == PICTURE.shape and image.dtype == np.uint8
    for place in ((32, 48), (32, 144), (96, 48), (96, 144)):
        assert np.abs(image[place].astype(int) - PICTURE[place]).max() <= 4


def make_exif(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def read_frames(folder=".", **options):
    return list(ImageSource(Path(folder), **options))


@pytest.mark.parametrize(("mode", "name"), [("RGBA", "a.png"), ("CMYK", "a.jpg"), ("P", "a.bmp")])
def test_an_image_in_another_mode_is_the_same_picture(mode, name):
    Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE).save(name)
    assert_shows_the_picture(read_image(Path(name)))


def test_sixteen_bit_grey_keeps_its_levels():
    Image.fromarray(PICTURE[..., 0].astype(np.uint16) * 257).save("a.png")
    assert np.array_equal(read_image(Path("a.png"))[..., 1], PICTURE[..., 0])


def test_real_images_are_read_as_a_viewer_shows_them(real_data):
    read = {path.name: read_image(path) for path in list_images(real_data / "formats")}
    upright, turned = read["Landscape_1.jpg"], read["Landscape_6.jpg"]
    assert upright.shape == turned.shape and np.median(np.abs(upright.astype(int) - turned)) < 3
    red, green, blue = read["Channel_digital_image_CMYK_color_no_profile.jpg"].mean(axis=(0, 1))
    assert green > blue and 60 < red < 200, "leaves and flowers, not their negative"
    assert len(np.unique(read["tbgn2c16.png"])) > 50


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", STORED)
def test_each_exif_orientation_is_applied_once(orientation, suffix):
    Image.fromarray(STORED[orientation]).save(
        f"a.{suffix}", exif=make_exif(orientation), quality=95
    )
    assert_shows_the_picture(read_image(Path(f"a.{suffix}")))


def to_depth(levels, bits):
    """With noise in the bits below the upper eight, as from a sensor."""
    fine = np.random.default_rng(1).integers(0, 1 << bits - 8, levels.shape)
    return (levels.astype(int) << bits - 8 | fine).astype(np.uint16)


def save_16_bit(name, values):
    assert cv2.imwrite(name, values[..., ::-1] if values.ndim == 3 else values)
    return Path(name)


def add_png_chunk(path, kind, data):
    chunk = struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
    content = path.read_bytes()
    path.write_bytes(content[:33] + chunk + content[33:])


def write_tiff(name, values, order="<", tags=()):
    """Uncompressed 16-bit colour, which Pillow cannot write."""
    height, width, _ = values.shape
    data = values.astype(f"{order}u2").tobytes()
    fields = {256: width, 257: height, 258: 16, 259: 1, 262: 2, 273: 8, 277: 3, 278: height}
    fields |= {279: len(data), **dict(tags)}
    Path(name).write_bytes(
        (b"II" if order == "<" else b"MM")
        + struct.pack(f"{order}HI", 42, 8 + len(data))
        + data
        + struct.pack(f"{order}H", len(fields))
        + b"".join(struct.pack(f"{order}HHII", tag, 4, 1, fields[tag]) for tag in sorted(fields))
        + bytes(4)
    )
    return Path(name)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("name", ["grey.png", "grey.tif", "a.pgm", "rgb.png", "rgb.tif", "rgb.ppm"])
def test_any_depth_in_a_16_bit_file_gives_the_8_bit_picture(name, bits):
    levels = NOISE if "rgb" in name else NOISE[..., 0]
    image = read_image(save_16_bit(name, to_depth(levels, bits)))
    assert image.shape == NOISE.shape
    assert np.abs(image.astype(int) - np.atleast_3d(levels)).max() <= 1


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("kind", ["png", "<", ">"])
def test_12_bit_colour_is_rotated_once(kind, orientation, capfd):
    values = to_depth(STORED[orientation], 12)
    if kind == "png":
        path = save_16_bit("a.png", values)
        add_png_chunk(path, b"eXIf", make_exif(orientation).tobytes()[6:])
    else:
        path = write_tiff("a.tif", values, kind, {274: orientation, 40000: 1})
    assert_shows_the_picture(read_image(path))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("scale", [256, 257])
@pytest.mark.parametrize("channels", [0, slice(3)], ids=["grey", "colour"])
def test_a_dark_picture_whose_values_were_scaled_to_16_bits_stays_dark(scale, channels):
    dark = NOISE[..., channels] // 20
    image = read_image(save_16_bit("a.png", dark.astype(np.uint16) * scale))
    assert np.array_equal(image[..., channels], dark)


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("name", ["grey.tif", "rgb.png", "stated.png"])
def test_a_dark_picture_in_the_upper_bits_stays_dark(name, bits):
    dark = (NOISE if "rgb" in name else NOISE[..., 0]) // 4
    path = save_16_bit(name, to_depth(dark, bits) << 16 - bits)
    if "stated" in name:
        add_png_chunk(path, b"sBIT", bytes([bits]))
    assert (read_image(path) == np.atleast_3d(dark)).all()


@pytest.mark.parametrize("bits", [10, 12])
def test_8_bits_that_were_shifted_to_fill_10_or_12_keep_their_brightness(bits):
    path = save_16_bit("a.png", NOISE[..., 0].astype(np.uint16) << bits - 8)
    assert np.array_equal(read_image(path)[..., 0], NOISE[..., 0])


@pytest.mark.parametrize("bits", [10, 12, 15])
@pytest.mark.parametrize("kind", ["P2", "P5", "P6"])
def test_a_dark_netpbm_has_the_depth_that_it_states(kind, bits):
    dark = (NOISE if kind == "P6" else NOISE[..., 0]) // 20
    values = to_depth(dark, bits).astype(">u2")
    data = " ".join(map(str, values.flat)).encode() if kind == "P2" else values.tobytes()
    Path("a.pnm").write_bytes(f"{kind} 48 32 {2**bits - 1}\n".encode() + data)
    assert np.abs(read_image(Path("a.pnm")).astype(int) - np.atleast_3d(dark)).max() <= 1


def test_the_noise_of_a_covered_lens_stays_dark():
    assert read_image(save_16_bit("a.png", NOISE[..., 0].astype(np.uint16) // 4)).max() < 16


def test_a_depth_that_the_file_states_is_used():
    dark = NOISE[..., 0] // 8
    add_png_chunk(save_16_bit("a.png", to_depth(dark, 12)), b"sBIT", bytes([12]))
    Image.fromarray(to_depth(dark, 14)).save("a.tif", tiffinfo={281: 16383})
    assert all(np.array_equal(frame.image[..., 0], dark) for frame in read_frames())


@pytest.mark.parametrize("bits", [12, 16])
def test_a_dark_frame_has_the_depth_of_its_series(bits):
    series = [NOISE[..., 0] // dimmed for dimmed in (30, 1, 1, 8)]
    for number, levels in enumerate(series):
        save_16_bit(f"frame{number}.png", to_depth(levels, bits))
    for every in (1, 3):
        for frame in read_frames(every=every):
            assert np.array_equal(frame.image[..., 0], series[frame.index])


def test_files_of_different_depths_keep_their_own():
    for bits in (10, 12, 14, 16):
        save_16_bit(f"mono{bits}.png", to_depth(NOISE[..., 0], bits))
    assert all(np.array_equal(frame.image[..., 0], NOISE[..., 0]) for frame in read_frames())


def box(kind, *parts):
    return struct.pack(">I4s", 8 + sum(map(len, parts)), kind) + b"".join(parts)


def hevc_still(picture, pixels):
    """Its decoder's configuration and its data."""
    with av.open(file := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("libx265", 1, {"x265-params": "log-level=0:qp=4:bframes=0"})
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *picture.shape[:2], pixels
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
        container.mux(stream.encode(frame) + stream.encode())
    with av.open(io.BytesIO(file.getvalue())) as container:
        return container.streams.video[0].codec_context.extradata, bytes(next(container.demux()))


def write_heic(name, picture, *, turns=(), exif=None, pixels="yuv420p", transfer=13):
    """As phones do: a grid of tiles that overhang the picture, turned by boxes and by EXIF too."""
    height, width, _ = picture.shape
    padded = np.pad(picture, [(0, -height % 80), (0, -width % 80), (0, 0)], "edge")
    rows, columns = len(padded) // 80, padded.shape[1] // 80
    tiles = [
        hevc_still(tile, pixels)
        for row in np.vsplit(padded, rows)
        for tile in np.hsplit(row, columns)
    ]
    items = [(b"grid", struct.pack(">4B2H", 0, 0, rows - 1, columns - 1, width, height))]
    items += [(b"hvc1", data) for _, data in tiles]
    items += [(b"Exif", struct.pack(">I", 6) + (exif or Image.Exif()).tobytes())]
    tile_ids, full = range(2, len(items)), bytes(4)
    properties = [
        box(b"hvcC", tiles[0][0]),
        box(b"ispe", full, struct.pack(">2I", 80, 80)),
        box(b"colr", b"nclx", struct.pack(">3HB", 1, transfer, 6, 0)),
        box(b"ispe", full, struct.pack(">2I", width, height)),
        *(box(kind, bytes([value])) for kind, value in turns),
    ]
    uses = {1: [3, 4, *range(0x85, 0x85 + len(turns))]} | dict.fromkeys(tile_ids, (0x81, 2, 3))
    offsets = np.cumsum([0, *(len(data) for _, data in items)])

    def head(start):
        places, infos = [], []
        for at, (kind, data) in enumerate(items):
            places.append(struct.pack(">3H2I", at + 1, 0, 1, start + offsets[at], len(data)))
            fields = struct.pack(">B2xB2H4sx", 2, kind == b"hvc1", at + 1, 0, kind)
            infos.append(box(b"infe", fields))
        links = [struct.pack(">HB", item, len(its)) + bytes(its) for item, its in uses.items()]
        return box(b"ftyp", b"heic", full, b"mif1heic") + box(
            b"meta",
            full,
            box(b"hdlr", bytes(8), b"pict", bytes(13)),
            box(b"pitm", full, b"\0\1"),
            box(b"iloc", full, b"\x44\0", struct.pack(">H", len(items)), *places),
            box(b"iinf", full, struct.pack(">H", len(items)), *infos),
            box(
                b"iref",
                full,
                box(b"dimg", struct.pack(f">{2 + len(tiles)}H", 1, len(tiles), *tile_ids)),
                box(b"cdsc", struct.pack(">3H", len(items), 1, 1)),
            ),
            box(
                b"iprp",
                box(b"ipco", *properties),
                box(b"ipma", full, struct.pack(">I", len(uses)), *links),
            ),
        )

    Path(name).write_bytes(head(len(head(0)) + 8) + box(b"mdat", *(data for _, data in items)))
    return Path(name)


TURNS = {
    1: [],
    2: [(b"imir", 1)],
    3: [(b"irot", 2)],
    4: [(b"imir", 0)],
    5: [(b"irot", 1), (b"imir", 0)],
    6: [(b"irot", 3)],
    7: [(b"irot", 3), (b"imir", 0)],
    8: [(b"irot", 1)],
}


@pytest.mark.parametrize("orientation", STORED)
def test_a_phones_tiled_heic_is_rotated_once(orientation):
    exif, turns = make_exif(orientation), TURNS[orientation]
    path = write_heic("a.heic", STORED[orientation], turns=turns, exif=exif)
    assert_shows_the_picture(read_image(path))


def write_avif(name, picture, transfer=13):
    with av.open(name, "w", "avif") as container:
        stream = container.add_stream("libsvtav1", 1, {"crf": "4", "preset": "10"})
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *picture.shape[:2], "yuv420p10le"
        encoder.color_primaries, encoder.color_trc, encoder.colorspace = 1, transfer, 6
        container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")) + stream.encode())
    return Path(name)


def test_10_bit_heic_and_avif_are_the_same_picture():
    assert_shows_the_picture(read_image(write_heic("a.hif", PICTURE, pixels="yuv420p10le")))
    assert_shows_the_picture(read_image(write_avif("a.avif", PICTURE)))


def test_an_hdr_still_is_tone_mapped():
    # PQ's signal 0.42 is 41 nits: a fifth of white, which an ordinary picture shows as 131.
    grey = np.full_like(PICTURE, 107)
    heic = write_heic("a.hif", grey, pixels="yuv420p10le", transfer=16)
    for path in (heic, write_avif("a.avif", grey, transfer=16)):
        assert read_image(path)[64, 96].tolist() == pytest.approx([131] * 3, abs=4)


def test_a_phones_folder_is_read_whole(caplog):
    for name in ("IMG_1.JPG", "IMG_3.avif", "IMG_4.jfif", "IMG_5.gif"):
        Image.fromarray(PICTURE).save(name, quality=95)
    write_heic("IMG_2.HEIC", PICTURE)
    frames = read_frames()
    assert [frame.stem for frame in frames] == [f"IMG_{n}" for n in range(1, 6)] and not caplog.text
    for frame in frames:
        assert_shows_the_picture(frame.image)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_damaged_file_of_any_format_is_read_or_named():
    random = np.random.default_rng(0)
    Image.fromarray(NOISE).save("a.avif")
    Image.fromarray(NOISE).save("a.gif", save_all=True, append_images=[Image.fromarray(~NOISE)])
    Image.fromarray(NOISE).save("a.tif", save_all=True, append_images=[Image.fromarray(~NOISE)])
    write_heic("a.heic", PICTURE)
    write_tiff("b.tif", to_depth(NOISE, 12))
    save_16_bit("a.png", to_depth(NOISE, 12))
    refused = 0
    for path in sorted(Path().iterdir()):
        whole = path.read_bytes()
        for _ in range(40):
            content = bytearray(whole[: random.integers(1, 2 * len(whole))])
            for place in random.integers(-150, 400, 3):
                content[place % len(content)] = random.integers(256)
            path.write_bytes(content)
            try:
                assert read_image(path).shape[2] == 3
            except EdgecrackError as error:
                assert path.name in str(error)
                refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    "names",
    [
        [f"frame{number}.png" for number in range(1, 13)],
        ["1.png", "a.png", "a (2).png", "A (10).png", "b2_9.png", "b2_10.png", "b10_1.png"],
        ["1700000000.125.png", "1700000000.25.png", "1700000000.5.png", "1700000001.0.png"],
    ],
)
def test_numbered_names_are_in_the_order_of_their_numbers(names):
    for name in names:
        Image.fromarray(NOISE).save(name)
    assert [frame.name for frame in read_frames(every=3)] == names[::3]
    assert [path.name for path in list_images(Path())] == names


def test_each_image_that_is_skipped_is_named(caplog):
    picture = Image.fromarray(NOISE)
    for folder in ("day2/front", "results/001/masks", "notes"):
        Path(folder).mkdir(parents=True)
    named = ["b.NEF", "c.jxl", "d.mov", "unnamed", ".hidden.jpg", "day2/front/e.jpg"]
    for name in ["a.jpg", "._a.jpg", "results/001/masks/a.png", *named]:
        picture.save(name, "JPEG")
    for name in ("a.xmp", "results/001/frames.csv", "notes/a.txt"):
        Path(name).write_text("text")
    for name in ("pages.tif", "moving.gif", "preview.mpo"):
        picture.save(name, save_all=True, append_images=[Image.fromarray(~NOISE)])
    Path("preview.mpo").rename("preview.jpg")
    assert [f.name for f in read_frames()] == ["a.jpg", "moving.gif", "pages.tif", "preview.jpg"]
    for name in [*named, "pages.tif", "moving.gif"]:
        assert caplog.text.count(name.partition("/")[0]) == 1
    assert not any(name in caplog.text for name in ("a.jpg", "xmp", "results", "notes", "preview"))


def test_camera_raw_is_refused_and_not_read_as_its_thumbnail():
    Image.fromarray(NOISE).save("a.dng", "TIFF")
    for path in ("a.dng", "."):
        with pytest.raises(EdgecrackError, match=r"a\.dng.*amera RAW"):
            read_frames(path)
