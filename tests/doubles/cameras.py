"""Videos and photographs with GPS in them, laid out as cameras write it.

The vehicle drives south-west at about 14 m/s, and is at `place(0)` at `START`.
"""

import struct
from datetime import datetime, timedelta, timezone
from fractions import Fraction
from functools import reduce
from operator import xor
from pathlib import Path

import av
import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD

START = datetime(2026, 3, 4, 23, 59, 50, tzinfo=timezone.utc)
START_S = START.timestamp()


def place(second):
    return -33.5 - 1e-4 * second, -70.25 - 1e-4 * second


def video(name, seconds, payloads=(), stamp=None):
    """Two frames a second, and one payload a second in a stream like a GoPro's."""
    path = Path(name)
    with av.open(str(path.absolute()), "w") as file:
        if stamp:
            file.metadata["creation_time"] = f"{stamp:%Y-%m-%dT%H:%M:%S}Z"
        pictures = file.add_stream("mpeg4", rate=2, width=64, height=64)
        if payloads:
            data = file.add_data_stream("bin_data")
            data.time_base = Fraction(1, 1000)
        grey = np.full((64, 64, 3), 128, np.uint8)
        for _ in range(2 * seconds):
            file.mux(pictures.encode(av.VideoFrame.from_ndarray(grey, "rgb24")))
        file.mux(pictures.encode())
        for second, payload in enumerate(payloads):
            packet = av.Packet(payload)
            packet.stream, packet.time_base, packet.duration = data, Fraction(1, 1000), 1000
            packet.pts = packet.dts = 1000 * second
            file.mux(packet)
    return path


def _klv(key, kind, *items):
    data = b"".join(items)
    size, count = (1, len(data)) if kind == b"\0" else (len(items[0]), len(items))
    return key + kind + struct.pack(">BH", size, count) + data + bytes(-len(data) % 4)


def gopro(name, seconds=10, *, kind="GPS5", first=0, no_fix=(), speed_up=1, stamp=None):
    """Five fixes in each second of video. In the seconds of `no_fix` they are far off."""
    payloads = []
    for second in range(seconds):
        times = [first + speed_up * (second + n / 5) for n in range(5)]
        fix = 0 if second in no_fix else 3
        rows = [[round(1e7 * x) for x in (place(t) if fix else (21.7, 45.1))] for t in times]
        scales = [10**7, 10**7, 1000, 1000, 100]
        if kind == "GPS5":
            utc = f"{START + timedelta(seconds=times[0]):%y%m%d%H%M%S.%f}"[:16]
            tags = _klv(b"GPSF", b"L", struct.pack(">L", fix)) + _klv(b"GPSU", b"U", utc.encode())
            data = _klv(b"GPS5", b"l", *(struct.pack(">5l", *row, 0, 0, 0) for row in rows))
        else:
            scales += [1, 1000, 100, 1]
            tags = _klv(b"TYPE", b"c", b"lllllllSS")
            since_2000 = [
                divmod(round(1000 * (START_S - 946_684_800 + t)), 864 * 10**5) for t in times
            ]
            packed = [
                struct.pack(">7l2H", *row, 0, 0, 0, *when, 150, fix)
                for row, when in zip(rows, since_2000, strict=True)
            ]
            data = _klv(b"GPS9", b"?", *packed)
        tags += _klv(b"SCAL", b"l", *(struct.pack(">l", scale) for scale in scales))
        payloads.append(_klv(b"DEVC", b"\0", _klv(b"STRM", b"\0", tags, data)))
    return video(name, seconds, payloads, stamp)


def camm(name, seconds=10):
    """Google's format for street imagery."""
    path = video(name, seconds, [struct.pack("<2H3d", 0, 5, *place(s), 0) for s in range(seconds)])
    path.write_bytes(path.read_bytes().replace(b"gpmd", b"camm"))
    return path


def _box(name, content):
    return struct.pack(">L", 8 + len(content)) + name + content


def _degrees_and_minutes(second):
    return [100 * int(-degrees) + 60 * (-degrees % 1) for degrees in place(second)]


def _novatek_fix(second):
    at = START + timedelta(seconds=second)
    when = at.hour, at.minute, at.second, at.year - 2000, at.month, at.day
    return struct.pack("<6L4s4f", *when, b"ASW", *_degrees_and_minutes(second), 27, 225)


def novatek(name, seconds=10, *, first=0, no_fix=(), stamp=None):
    """As Viofo's and many other dashcams: a block each second, and their index in the movie box."""
    path = video(name, seconds, stamp=stamp)
    content = path.read_bytes()
    at = content.rindex(b"moov") - 4
    blocks, index = b"", struct.pack(">2L", 0x101, seconds)
    for second in range(seconds):
        fix = b"" if second in no_fix else _novatek_fix(first + second)
        block = _box(b"free", b"GPS " + struct.pack("<L", 76) + (bytes(32) + fix).ljust(240, b"\0"))
        index += struct.pack(">2L", at + len(blocks), len(block))
        blocks += block
    path.write_bytes(
        content[:at]
        + blocks
        + _box(b"moov", content[at + 8 : content.rindex(b"udta") - 4] + _box(b"gps ", index))
    )
    return path


def novatek_ts(name, seconds=10):
    """The same fixes in an MPEG-TS file, in a stream that its tables do not list."""
    path = video(name, seconds)
    with path.open("ab") as file:
        for second in range(seconds):
            header = b"\x47\x43\0" + bytes([16 + second % 16]) + b"\0\0\x01\xbf\0\xb2"
            file.write(header + _novatek_fix(second).ljust(178, b"\0"))
    return path


def rmc(second):
    latitude, longitude = _degrees_and_minutes(second)
    at = START + timedelta(seconds=second)
    text = f"GPRMC,{at:%H%M%S}.00,A,{latitude:.5f},S,{longitude:011.5f},W,27,225,{at:%d%m%y},,,A"
    return f"${text}*{reduce(xor, text.encode()):02X}\n"


def blackvue(name, seconds=10):
    """NMEA sentences, each after the camera's local time."""
    path = video(name, seconds)
    lines = [f"[{1000 * (START_S + s - 10_800):.0f}]{rmc(s)}" for s in range(seconds)]
    content = path.read_bytes().replace(b"free", b"skip", 1)
    path.write_bytes(content + _box(b"free", _box(b"gps ", "".join(lines).encode())))
    return path


def srt(seconds=10, text="[latitude: {0:.6f}] [longitude: {1:.6f}]", first=0):
    """A drone's subtitles: ten a second, with a new fix in every other one."""
    return "".join(
        f"{n + 1}\n00:00:{n // 10:02},{n % 10}00 --> 00:00:{(n + 1) // 10:02},{(n + 1) % 10}00\n"
        f"<font>2026-03-04 20:59:50\n{text.format(*place(first + n // 2 / 5))} </font>\n\n"
        for n in range(10 * seconds)
    )


def photo(name, second, dated=True, **changes):
    """`changes` are GPS tags by their names."""
    at = START + timedelta(seconds=second)
    latitude, longitude = ((-x // 1, -x * 60 % 60 // 1, -x * 3600 % 60) for x in place(second))
    tags = {"GPSLatitudeRef": "S", "GPSLatitude": latitude}
    tags |= {"GPSLongitudeRef": "W", "GPSLongitude": longitude}
    if dated:
        tags |= {"GPSDateStamp": f"{at:%Y:%m:%d}", "GPSTimeStamp": (at.hour, at.minute, at.second)}
    exif = Image.Exif()
    exif[IFD.GPSInfo] = {GPS[tag]: value for tag, value in (tags | changes).items()}
    Image.new("RGB", (64, 64), "grey").save(name, exif=exif.tobytes())
    return Path(name)
