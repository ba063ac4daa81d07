"""Videos as cameras and editors save them."""

from contextlib import closing
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import edgecrack
from edgecrack.evaluation.metrics import centreline_match
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sinks.video import VideoWriter
from edgecrack_runtime.sources.video import VideoSource
from edgecrack_runtime.topology import centreline

PICTURE = np.zeros((64, 96, 3), np.uint8)
PICTURE[:32, :48], PICTURE[:32, 48:], PICTURE[32:] = (200, 40, 40), (40, 180, 60), (30, 30, 30)


def encode(
    path,
    pictures,
    times_ms=None,
    *,
    codec=("libx264", {"crf": "10"}),
    pixels="yuv420p",
    options=None,
    set_up=None,
    **colour,
):
    with av.open(str(Path(path).absolute()), "w", options=options) as container:
        stream = container.add_stream(codec[0], 25, codec[1])
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.pix_fmt = pixels
        stream.codec_context.time_base = Fraction(1, 1000)
        if set_up:
            set_up(stream)
        for index, picture in enumerate(pictures):
            depth = "rgb48le" if picture.dtype == np.uint16 else "rgb24"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), depth)
            frame = frame.reformat(format=pixels, **colour)
            frame.pts = times_ms[index] if times_ms else 40 * index
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(path)


def decode(path):
    with VideoSource(Path(path)) as source:
        return list(source)


def assert_shows_the_picture(image):
    assert image.shape == PICTURE.shape
    for place in ((16, 24), (16, 72), (48, 48)):
        assert np.abs(image[place].astype(int) - PICTURE[place]).max() <= 4


# Each display matrix takes the stored (x, y) to (ax + cy, bx + dy). With it, what to store.
MATRICES = {
    (1, 0, 0, 1): PICTURE,
    (-1, 0, 0, 1): PICTURE[:, ::-1],
    (1, 0, 0, -1): PICTURE[::-1],
    (-1, 0, 0, -1): PICTURE[::-1, ::-1],
    (0, 1, -1, 0): np.rot90(PICTURE),
    (0, -1, 1, 0): np.rot90(PICTURE, -1),
    (0, 1, 1, 0): PICTURE.swapaxes(0, 1),
    (0, -1, -1, 0): PICTURE[::-1, ::-1].swapaxes(0, 1),
}


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv"])
@pytest.mark.parametrize("pixel_aspect", [1, 2])
@pytest.mark.parametrize("matrix", MATRICES, ids=str)
def test_each_display_matrix_is_applied_once(matrix, pixel_aspect, name):
    def tagged(stream):
        a, b, c, d = (each << 16 for each in matrix)
        stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 1 << 30])
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)

    stored = MATRICES[matrix][:, ::pixel_aspect]
    for frame in decode(encode(name, [stored] * 2, set_up=tagged)):
        assert_shows_the_picture(frame.image)


def test_a_mirror_in_the_exif_of_motion_jpeg_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 2
    Image.fromarray(PICTURE[:, ::-1]).save("a.jpg", exif=exif, quality=95)
    Path("v.mjpeg").write_bytes(3 * Path("a.jpg").read_bytes())
    assert_shows_the_picture(decode("v.mjpeg")[2].image)


@pytest.mark.parametrize("tags", [(3, 3), (9, 1)], ids=["reserved", "log"])
def test_a_transfer_curve_that_the_scaler_does_not_know_is_read_as_an_ordinary_one(tags):
    def tagged(stream):
        stream.codec_context.color_trc, stream.codec_context.color_primaries = tags

    assert_shows_the_picture(decode(encode("v.mp4", [PICTURE], set_up=tagged))[0].image)


def test_pixels_that_are_not_square_become_so():
    def wide_pixels(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    assert_shows_the_picture(
        decode(encode("v.mp4", [PICTURE[:, ::2]], set_up=wide_pixels))[0].image
    )


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize(("matrix", "tag"), [("ITU601", 6), ("ITU709", 1)])
@pytest.mark.parametrize("levels", [1, 2], ids=["limited", "full"])
def test_colours_are_right_in_any_depth_matrix_and_range(pixels, matrix, tag, levels):
    def tagged(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = tag, levels

    path = encode(
        "v.mp4",
        [PICTURE],
        pixels=pixels,
        set_up=tagged,
        dst_colorspace=matrix,
        dst_color_range=levels,
    )
    assert_shows_the_picture(decode(path)[0].image)


def as_hdr(picture, transfer):
    """By the forward curves of ITU-R BT.2100, with white where BT.2408 puts it."""
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    light = (picture / 255) ** 2.4 @ np.transpose(to_bt2020)
    if transfer == 16:
        power = (light * 203 / 10_000) ** (2610 / 16384)
        signal = ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    else:
        scene = 0.2649 * light ** (1 / 1.2)
        bright = 0.178833 * np.log(np.maximum(12 * scene - 0.284669, 1e-9)) + 0.559911
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)
    return np.rint(65535 * signal).astype(np.uint16)


def encode_hdr(path, picture, transfer):
    def tagged(stream):
        codec = stream.codec_context
        codec.color_trc, codec.color_primaries, codec.colorspace = transfer, 9, 6

    deep = [as_hdr(picture, transfer)]
    return encode(path, deep, pixels="yuv420p10le", set_up=tagged, dst_colorspace="ITU601")


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
def test_hdr_looks_like_its_ordinary_copy_and_keeps_what_is_brighter_than_white(transfer):
    picture = PICTURE.astype(float)
    picture[56:, :32], picture[56:, 32:64] = 290, 400
    image = decode(encode_hdr("v.mp4", picture, transfer))[0].image
    for place in ((16, 24), (16, 72), (44, 48)):
        assert np.abs(image[place] - picture[place]).max() <= 8
    assert 230 < image[60, 16, 1] + 5 < image[60, 48, 1] < 255


def test_an_interlaced_frame_shows_a_moving_crack_once():
    combed = np.full((64, 96, 3), 200, np.uint8)
    combed[::2, 20:24] = combed[1::2, 60:64] = 0
    fields = "libx264", {"crf": "10", "flags": "+ildct+ilme", "x264-params": "tff=1"}
    image = decode(encode("v.mp4", [combed] * 2, codec=fields))[0].image
    assert image[:, 21:23].max() < 30 and image[:, 30:].min() > 170


ROAD = render_road(3, Size(320, 192))[0]
COPIES = {
    "10-bit": lambda: encode("v.mp4", [ROAD], pixels="yuv420p10le"),
    "PQ": lambda: encode_hdr("v.mp4", ROAD, 16),
    "HLG": lambda: encode_hdr("v.mp4", ROAD, 18),
    "full range": lambda: encode("v.mp4", [ROAD], pixels="yuvj420p"),
    "AV1": lambda: encode("v.mp4", [ROAD], codec=("libsvtav1", {"crf": "8", "preset": "10"})),
    "odd": lambda: encode(
        "v.mp4", [np.pad(ROAD, [(0, 1), (0, 1), (0, 0)], "edge")], pixels="yuv444p"
    ),
}


@pytest.mark.parametrize("kind", COPIES)
def test_any_encoding_gives_the_cracks_of_an_8_bit_copy(kind):
    with edgecrack.Segmenter(engine="onnxruntime", precision="fp32") as segment:
        plain, other = (
            segment(decode(path)[0].image).mask[:192, :320]
            for path in (encode("plain.mp4", [ROAD]), COPIES[kind]())
        )
    assert plain.sum() > 300 and centreline_match(centreline(other), centreline(plain)).f1 > 0.9


def test_thousands_of_data_packets_and_a_small_first_stream_hide_no_frame():
    with av.open("v.ts", "w") as container:
        streams = [container.add_stream("libx264", 25) for _ in range(2)]
        for stream, step in zip(streams, (2, 1), strict=True):
            stream.codec_context.height, stream.codec_context.width = PICTURE[::step, ::step].shape[
                :2
            ]
        sensors = container.add_data_stream("klv")
        for index in range(3):
            for stream in streams:
                picture = av.VideoFrame.from_ndarray(PICTURE, "rgb24")
                picture.pts, picture.time_base = index, Fraction(1, 25)
                container.mux(stream.encode(picture))
            for tick in range(3000):
                packet = av.Packet(bytes(20))
                packet.stream, packet.time_base = sensors, Fraction(1, 90_000)
                packet.pts = packet.dts = 3600 * index + tick
                container.mux(packet)
        for stream in streams:
            container.mux(stream.encode())
    frames = decode("v.ts")
    assert len(frames) == 3
    assert_shows_the_picture(frames[-1].image)


def test_a_repeated_timestamp_is_kept():
    with av.open("v.mkv", "w") as container:
        stream = container.add_stream("mjpeg", 25)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = 64, 96, "yuvj420p"
        (encoded,) = stream.encode(av.VideoFrame.from_ndarray(PICTURE, "rgb24"))
        for time_ms in (0, 33, 33, 500):
            packet = av.Packet(bytes(encoded))
            packet.stream, packet.time_base = stream, Fraction(1, 1000)
            packet.pts = packet.dts = time_ms
            container.mux(packet)
    assert [1000 * frame.time_s for frame in decode("v.mkv")] == [0, 33, 33, 500]


@pytest.mark.parametrize("name", ["12:30.mp4", "v.mkv", "v.ts"])
def test_times_are_the_files_own_and_count_from_the_first_frame(name):
    frames = decode(encode(name, [PICTURE] * 3, [2000, 2033, 2500]))
    assert [float(frame.time_s) for frame in frames] == pytest.approx([0, 0.033, 0.5])


@pytest.mark.parametrize(
    ("name", "options"), [("v.mp4", {"movflags": "faststart"}), ("v.mkv", None)]
)
def test_a_file_cut_in_the_middle_gives_its_frames_and_then_says_so(name, options):
    noise = np.random.default_rng(0).integers(0, 256, (100, 64, 96, 3), np.uint8)
    path = encode(name, noise, options=options)
    assert len(decode(path)) == 100
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames = []
    with VideoSource(path) as source, pytest.raises(EdgecrackError, match="cut off"):
        frames.extend(source)
    assert 40 < len(frames) < 60


def test_a_damaged_stretch_is_reported_though_the_decoder_hides_it():
    noise = np.random.default_rng(0).integers(0, 256, (30, 64, 96, 3), np.uint8)
    path = encode("v.mp4", noise, codec=("libx264", {"crf": "10", "coder": "0"}))
    with av.open(path) as container:
        middle = list(container.demux(video=0))[15]
    with path.open("r+b") as file:
        file.seek(middle.pos + middle.size // 2)
        file.write(bytes(512))
    with pytest.raises(EdgecrackError, match=r"damaged at 0\.[4-7]"):
        decode(path)


def test_times_go_on_where_two_recordings_are_joined(caplog):
    parts = [encode(f"{ms}.ts", [PICTURE] * 3, [ms, ms + 40, ms + 80]) for ms in (20_000, 0)]
    Path("joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    with VideoSource(Path("joined.ts")) as source:
        times_s = [float(frame.time_s) for frame in islice(source, 6)]
    assert times_s == pytest.approx(np.arange(6) * 0.04, abs=0.02) and "jumps back" in caplog.text


def test_a_pause_of_hours_starts_a_new_overlay_and_a_line_scan_gets_one():
    quick = {"engine": "onnxruntime", "precision": "fp32", "reference": False}
    paused = encode("v.mkv", [PICTURE] * 3, [0, 40, 8 * 3600_000])
    assert "overlay-000002.mp4" in edgecrack.run(paused, **quick).files
    Image.new("RGB", (8, 70_000)).save("scan.png")
    out = Path(edgecrack.run(images="scan.png", **quick).out)
    assert Image.open(out / "overlays/scan.jpg").height > 65_000


def test_the_overlay_is_h264_with_even_sides_the_sources_times_and_true_colours():
    times = [Fraction(0), Fraction(33, 1000), Fraction(33, 1000), Fraction(1, 2)]
    with closing(VideoWriter(Path("o.mp4"), Size(95, 63), Fraction(30))) as writer:
        for time_s in times:
            writer.write(PICTURE[:63, :95], time_s)
    with av.open("o.mp4") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    frames = decode("o.mp4")
    assert [frame.time_s for frame in frames] == pytest.approx(times, abs=1e-4)
    assert_shows_the_picture(frames[0].image)


def test_real_videos_are_read_whole_and_audio_is_refused(real_data):
    for name in ("input_3sec_rotation_90deg.mp4", "h265_10bits.mp4", "input_3sec.webm",
                 "sideways movie.mov", "nasa_13013.mp4"):  # fmt: skip
        with av.open(str(real_data / "formats" / name)) as container:
            stream = container.streams.best("video")
            count = sum(1 for _ in container.decode(stream))
        with VideoSource(real_data / "formats" / name) as source:
            assert sum(1 for _ in source) == count > 0
    with pytest.raises(EdgecrackError, match="only audio"):
        VideoSource(real_data / "formats/input_audio_only_10sec.mp4")


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.avi"])
def test_tags_that_are_not_utf_8_do_not_keep_a_video_from_opening(name):
    def titled(stream):
        stream.container.metadata["title"] = stream.metadata["title"] = "Stra?e"

    path = encode(name, [PICTURE] * 2, set_up=titled)
    path.write_bytes(path.read_bytes().replace(b"Stra?e", "Straße".encode("latin-1")))
    with VideoSource(path) as source:
        assert type(source.rate) is Fraction
        assert [type(frame.time_s) for frame in source] == [Fraction] * 2
