import io
import zipfile
from datetime import datetime, timedelta, timezone
from functools import reduce
from operator import xor
from pathlib import Path

import numpy as np
import pytest

from edgecrack import EdgecrackError
from edgecrack.surveying.gps.fixes import Fixes, TimeBase
from edgecrack.surveying.gps.logs import FORMATS, TrackFormat, read_log
from edgecrack.surveying.gps.track import Track, to_lon_lat

START = datetime(2026, 3, 4, 23, 59, 50, tzinfo=timezone.utc)
"""Ten seconds before midnight, on a day that could be a month."""
FIXES = [(START + timedelta(seconds=s), -33.5 + 9e-5 * s, -70.25) for s in range(21)]
SPEED = 9e-5 * 110_913
LOCAL = timezone(timedelta(hours=-3))


def read_track(content, name="track.csv", near=START + timedelta(hours=3)):
    """The log as a track from START. The camera's stamp is off by a time zone."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    log = read_log(Path(name), near.timestamp())
    start_s = 0 if log.time_base is TimeBase.ELAPSED else START.timestamp()
    return Track(log.times_s - start_s, log.ecef_m)


def assert_is_the_drive(track):
    for second in (3, 9.5, 10.5, 17):
        expected = -70.25, -33.5 + 9e-5 * second
        assert to_lon_lat(track.position_at(second)) == pytest.approx(expected, abs=3e-6)
    assert track.driven_m(3, 17) == pytest.approx(14 * SPEED, rel=0.005)


def table(
    header="time,lat,lon",
    time="{:%Y-%m-%dT%H:%M:%SZ}".format,
    row="{t},{lat:.6f},{lon:.6f}",
    fixes=FIXES,
):
    return "\n".join([header, *(row.format(t=time(t), lat=a, lon=o) for t, a, o in fixes), ""])


def gpx(fixes=FIXES, version="1/1"):
    point = (
        '<trkpt lat="{1}" lon="{2}"><ele>5</ele><time> {0:%Y-%m-%dT%H:%M:%S.%fZ} </time></trkpt>'
    )
    points = "</trkseg><trkseg>".join(point.format(*fix) for fix in fixes)
    return (
        f'<?xml version="1.0"?>\n<gpx xmlns="http://www.topografix.com/GPX/{version}"><metadata>'
        f"<time>2001-01-01T00:00:00Z</time></metadata><trk><trkseg>{points}</trkseg></trk></gpx>"
    )


def nmea(body, checksums=True):
    lines = []
    for time, latitude, _ in FIXES:
        text = body.format(t=time, place=f"33{(-latitude - 33) * 60:08.5f},S,07015.00000,W")
        lines.append(f"${text}" + checksums * f"*{reduce(xor, text.encode()):02X}")
    return "\r\n".join(lines)


def kml(placemarks):
    return f'<?xml version="1.0"?>\n<kml xmlns="http://www.opengis.net/kml/2.2">{placemarks}</kml>'


def each(form, fixes=FIXES):
    return "".join(form.format(t=t.isoformat(), lat=lat, lon=lon) for t, lat, lon in fixes)


def track(inside):
    return f"<Placemark><gx:Track>{inside}</gx:Track></Placemark>"


def kmz(text):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", text)
    return content.getvalue()


def early(fixes, weeks):
    return [(t - timedelta(weeks=weeks), lat, lon) for t, lat, lon in fixes]


WHEN, COORD = "<when>{t}</when>\n", "<gx:coord>{lon} {lat} 5</gx:coord>\n"
MARK = (
    "<Placemark><TimeStamp><when>{t}</when></TimeStamp>"
    "<Point><coordinates>\n {lon},{lat},5\n</coordinates></Point></Placemark>"
)
CORNERS = each("{lon},{lat} ")
LINE = f"<Placemark><LineString><coordinates>{CORNERS}</coordinates></LineString></Placemark>"
RMC = "GNRMC,{t:%H%M%S}.00,A,{place},19.4,0.0,{t:%d%m%y},,,A"
GGA = "GPGGA,{t:%H%M%S},{place},1,08,0.9,545.4,M,46.9,M,,"
GERMAN = table(
    "Datum;Uhrzeit;Breite;Länge", "{:%d.%m.%Y;%H:%M:%S}".format, "{t};{lat:.6f};{lon:.6f}"
)

SAVED = {
    "plain": table(),
    "excel's utf-8": ("\ufeff" + table() + ",,\n\n").replace("\n", "\r\n"),
    "old mac": table().replace("\n", "\r"),
    "tabs": table().replace(",", "\t"),
    "spaces": table().replace(",", ", "),
    "german": "sep=;\n" + GERMAN.replace("-33.", "-33,").replace("-70.", "-70,"),
    "quoted commas": table(row='{t},"{lat:.6f}","{lon:.6f}"').replace(".", ","),
    "other order": table(
        "Longitude (deg),Lateral accel,GPS_Latitude,Timestamp", row="{lon},0,{lat},{t}"
    ),
    "qgis": table("X,Y,time", "{:%Y/%m/%d %H:%M:%S+00}".format, "{lon},{lat},{t}"),
    "a preamble": "# Logger 2.1\nDevice: van 3\n\n" + table(),
    "two logs in one": table(fixes=FIXES[:9]) + table(fixes=FIXES[9:]),
    "newest first": table(fixes=FIXES[::-1]),
    "twice each": table(fixes=sorted(FIXES * 2)),
    "a cut last line": table() + "2026-03-05T00:00:11Z,-3",
    "no fix": table() + "2026-03-05T00:00:11Z,,\n2026-03-05T00:00:12Z,0,0\n",
    "a zone": table(time=lambda t: t.astimezone(LOCAL).isoformat()),
    "gmt and a zone": table(time=lambda t: f"{t.astimezone(LOCAL):%a %b %d %Y %H:%M:%S} GMT-0300"),
    "local beside utc": table("Local time,UTC time,lat,lon", row="08:00:00,{t},{lat},{lon}"),
    "day first": table(time="{:%d/%m/%Y %H:%M:%S}".format),
    "month first": table(time=lambda t: f"{t.month}/{t.day}/{t:%y %I:%M:%S %p}"),
    "a month's name": table(time="{:%d-%b-%Y %H:%M:%S}".format),
    "exif": table("GPSDateTime,GPSLatitude,GPSLongitude", "{:%Y:%m:%d %H:%M:%SZ}".format),
    "digits": table(time="{:%Y%m%d%H%M%S}".format),
    "digits apart": table("DATE,TIME,lat,lon", lambda t: f"{t:%Y-%m-%d},{int(f'{t:%H%M%S}')}"),
    "no date": table(time="{:%H:%M:%S}".format),
    "unix": table(time=datetime.timestamp),
    "unix ms": table(time=lambda t: int(t.timestamp() * 1000)),
    "spreadsheet days": table(time=lambda t: f"{t.timestamp() / 86400 + 25569:.8f}"),
    "elapsed": table("time_s,lat,lng", lambda t: (t - START).seconds),
    "elapsed ms": table("time_ms,lat,lng", lambda t: 1000 * (t - START).seconds),
    "hemispheres": table(row="{t},{lat:.6f}S,{lon:.6f} W").replace(",-", ","),
    "hemisphere columns": table("time,lat,N/S,lon,E/W", row="{t},{lat},S,{lon},W").replace(
        ",-", ","
    ),
    "exif's hemispheres": table(
        "time,GPSLatitudeRef,GPSLatitude,GPSLongitudeRef,GPSLongitude", row="{t},S,{lat},W,{lon}"
    ).replace(",-", ","),
    "exponents": table(row="{t},{lat:.8E},{lon:.8E}"),
    "units": table("time,lat,lon\nUTC,deg,deg"),
    "elapsed beside dated": table(
        "time,timestamp,lat,lon", lambda t: f"{(t - START).seconds + 30},{t}"
    ),
    "a stopwatch": table(time=lambda t: t - START),
    "held in a tunnel": table(
        fixes=[(t, FIXES[4][1] if 4 < s < 16 else a, o) for s, (t, a, o) in enumerate(FIXES)]
    ),
    "multipath": table(fixes=[*FIXES[:10], (*FIXES[10][:2], -70.2503), *FIXES[11:]]),
    "minutes": table(row="{t},{lat},70°15'0\"W"),
    "gpx": gpx(),
    "gpx 1.0 with a mark": "\ufeff" + gpx(version="1/0"),
    "gpx cut off": gpx()[:-60],
    "gpx after blanks": "\r\n  " + gpx(),
    "gpx with an undeclared prefix": gpx().replace("<ele>5</ele>", "<x:mode>car</x:mode>"),
    "gpx with a careless name": gpx()
    .replace("<trk>", "<trk><name>Süd & West&nbsp;</name>")
    .encode("cp1252"),
    "gpx that ends in zeros": gpx()[:-20] + 4096 * "\0",
    "gpx twice in a row": gpx(FIXES[:9]) + gpx(FIXES[9:]),
    "gpx in utf-16": gpx().encode("utf-16"),
    "gpx of waypoints": gpx().replace("trkpt", "wpt"),
    "1,024 weeks early": gpx(early(FIXES, 1024)),
    "2,048 weeks early, in a table": table(fixes=early(FIXES, 2048)),
    "early until the receiver learns the date": gpx(early(FIXES[:9], 1024) + FIXES[9:]),
    "phyphox": table(
        '"Time (s)","Latitude (°)","Longitude (°)"', lambda t: f"{(t - START).seconds + 1e-3:.9E}"
    ),
    "phyphox in german": table(
        '"Zeit (s)";"Breitengrad (°)";"Längengrad (°)"',
        lambda t: f"{(t - START).seconds + 1e-3:.9E}",
        "{t};{lat:.9E};{lon:.9E}",
    ).replace(".", ","),
    "kml": kml(track(each(WHEN + COORD))),
    "kml with the times first": kml(track(each(WHEN) + each(COORD))),
    "kml in two tracks, with a waypoint": kml(
        each(MARK, [(START, -33.5002, -70.25)])
        + track(each(WHEN + COORD, FIXES[:9]) + f"<when>{START}</when><gx:coord/>")
        + track(each(WHEN + COORD, FIXES[9:]))
    ),
    "kml cut off": kml(track(each(WHEN + COORD)))[:-60],
    "kml with commas": kml(track(each(WHEN + COORD.replace(" ", ",")))),
    "kml with decimal commas": kml(track(each(WHEN) + each(COORD).replace(".", ","))),
    "kml placemarks": kml(LINE + each(MARK)),
    "kmz": kmz(kml(track(each(WHEN + COORD)))),
    "srt": "".join(
        f"{s + 1}\n00:00:{s:02},000 --> 00:00:{s + 1:02},000\nGPS({lon},{lat:.6f},19)\n\n"
        for s, (_, lat, lon) in enumerate(FIXES)
    ),
    "rmc": nmea(RMC),
    "rmc without checksums": nmea(RMC, checksums=False),
    "gga": nmea(GGA),
    "nmea among noise": b"\xb5b\x01\xff$GPGSV,1*00\n$GPRMC,,V,,,,,,,,,,N*53\n"
    + f"{nmea(RMC)}\n{nmea(GGA)}\n".replace("3329.97300", "3329.07300").encode(),
    "first in another country": table(
        fixes=[(t, 22.6, 114.1) for t, _, _ in FIXES[:2]] + FIXES[2:]
    ),
    "mostly in another country": table(
        fixes=[(START - timedelta(seconds=s), 22.6, 114.1) for s in range(99, 0, -1)] + FIXES
    ),
    "a stray fix": table(fixes=[*FIXES[:6], (FIXES[6][0], -33.49, -70.25), *FIXES[7:]]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_track_is_the_same_however_it_was_saved(form):
    assert_is_the_drive(read_track(SAVED[form], "track.log"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("time,lat,lon\n", "no row"),
        (table("a,b,c"), "names the columns"),
        (table("when,lat,lon"), "no column of times"),
        (table().replace(".", ","), "line 2, has 5 fields.*semicolons"),
        (table().encode("utf-16"), "not UTF-8"),
        (GERMAN.encode("cp1252"), "not UTF-8"),
        (table(time="{:%d/%m/%Y %H:%M}".format), "lost their seconds"),
        (table(time="{:%M:%S}.0".format), "lost its hour"),
        (table(time=lambda t: "1.77267E+09"), "lost their seconds"),
        (table(time="{:%Y-%m-%d %H:%M:%S} BRT".format), "names its zone"),
        (table().replace("2026-03-04T23:59:53Z", "soon"), "line 5: 'soon' is not a time"),
        (table().replace("-33.499730", "-33.499.730"), "line 5, has the latitude"),
        (table(row="{t},{lat:.3f},{lon:.3f}"), "rounded"),
        (table(row="{t},3329.97,7015.0"), "must be degrees"),
        (table(time=lambda t: 1000 * (t - START).seconds), "time_ms"),
        (table("date,time,lat,lon", "{:%d%m%y,%H%M%S}".format), "the day or the year"),
        (table(fixes=FIXES[:1]), "fewer than two"),
        ('<gpx><trk><trkseg><trkpt lat="1" lon="2"/></trkseg></trk></gpx>', "no times"),
        (gpx().replace("</ele>", "</el>"), "not valid GPX"),
        ('<!DOCTYPE gpx [<!ENTITY a "b">]>' + gpx(), "not valid GPX"),
        ("<gpx>" + "<a>" * 100, "nests"),
        (kml(LINE), "a line without times"),
        (kml(LINE + each(MARK, FIXES[::20])), "a line without times"),
        (kml(track(each(WHEN, FIXES[1:]) + each(COORD))), "20 times for 21 positions"),
        (kml(track(each(WHEN + COORD.replace("{lat}", "south")))), "point 1, has the position"),
        (kmz(kml(LINE))[:-30], "not a whole KMZ"),
        ("1\n00:00:00,000 --> 00:00:01,000\nHello\n", "holds no positions"),
        (nmea(RMC.replace(",A,", ",V,")), "has a fix"),
    ],
)
def test_a_track_that_cannot_be_read_says_why(content, cause):
    with pytest.raises(EdgecrackError, match=cause):
        read_track(content)


@pytest.mark.parametrize("form", ["day first", "month first"])
def test_without_a_stamp_a_date_is_read_so_that_the_drive_is_shortest(form):
    Path("track.csv").write_text(SAVED[form])
    assert read_log(Path("track.csv"), None).times_s[0] == START.timestamp()


def test_a_track_of_another_year_keeps_its_date():
    Path("track.gpx").write_text(gpx(early(FIXES, 900)))
    log = read_log(Path("track.gpx"), START.timestamp())
    assert log.times_s[0] == (START - timedelta(weeks=900)).timestamp()


def test_a_new_format_needs_only_its_line_in_the_registry(monkeypatch):
    def read(file):
        times_s, latitudes, longitudes = np.loadtxt(file, skiprows=1).T
        return Fixes(latitudes, longitudes, [times_s])

    monkeypatch.setitem(FORMATS, "new", TrackFormat(lambda _, head: head.startswith(b"NEW"), read))
    assert_is_the_drive(read_track(table("NEW", datetime.timestamp, "{t} {lat} {lon}")))
