"""A trace as people save it gives the result of a clean one, or a message with the line and the cause."""

import datetime
import gzip
import json
import random

import pytest

from support.simulation import assert_has, fixed_pool, poisson, series, simulate

TIMES = [0.0, *poisson(2, 1500)]  # more than a buffer of text, and past 1,000 s
START = datetime.datetime(2024, 3, 31, 0, 50, tzinfo=datetime.UTC)
COMMAND = ["simulate", "--trace", "-", "--lead-time", "2", "--estimator", "fixed", "--set", "size=6", "--json"]


def table(header, row, times=TIMES):
    return header + "\n" + "".join(row(time) + "\n" for time in times)


def date(time, hours=0):
    return (START + datetime.timedelta(seconds=time)).astimezone(datetime.timezone(datetime.timedelta(hours=hours)))


def comma(time):
    return f"{time:.3f}".replace(".", ",")


CLEAN = table("id,time,note", lambda t: f"7,{t},x")
SAVED = {
    "bare": table("", str),
    "bare dates": table("", lambda t: date(t).isoformat()),
    "byte order mark": "\ufeff" + table("time", str),
    "utf-16": CLEAN.encode("utf-16"),
    "latin-1": CLEAN.replace("x", "é").encode("latin-1"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in parts, and padded": gzip.compress(CLEAN[:99].encode()) + gzip.compress(CLEAN[99:].encode()) + bytes(40000),
    "tabs and an empty cell": table("id\tTS\tnote", lambda t: f"\t{t}\ta, b"),
    "decimal commas": table("id;Timestamp", lambda t: f"7;{comma(t)}"),
    "decimal commas alone": table("time", comma),
    "decimal commas in quotes": table("id,time", lambda t: f'7,"{comma(t)}"'),
    "thousands": table("id,time", lambda t: f'7,"{t:,.3f}"'),
    "title": "Claims by time, March\nDate,2024-03-31 12:00\n\n" + CLEAN,
    "excel's sep": "sep=;\n" + CLEAN.replace(",", ";"),
    "numpy's header": "# time\n" + table("", lambda t: f"{t:.18e}"),
    "empty rows": CLEAN.replace("x\n", "x\n\n,,\n  \n"),
    "quotes": table('"id","time","note"', lambda t: f'"7"," {t} ","a ""b"",\n8,9"'),
    "values that are named like columns": table("id,time,event", lambda t: f"7,{t},start"),
    "numbers for names": table("time,1,2", lambda t: f"{t},0,0"),
    "stray quote": table("note,time", lambda t: f'5" disk,{t}'),
    "unsorted": table("time", str, random.Random(1).sample(TIMES, len(TIMES))),
    "joined": table("time", str, TIMES[:9]) + "\ufeff" + table("time", str, TIMES[9:]),
    "time zones": table("time", lambda t: date(t, [0, 2, -9.5][int(t) % 3]).isoformat()),
    "zulu": table("time", lambda t: date(t).strftime("%Y-%m-%d %H:%M:%S.%f0Z")),
    "no zone": table("id;datetime", lambda t: date(t).strftime("7;%Y/%m/%d %H:%M:%S,%f")),
    "unit in the name": table("Time (ms)", lambda t: str(round(t * 1000))),
    "json lines": table("", lambda t: json.dumps({"hash": 2**64, "timestamp": 1700000000 + t})),
    "json lines in quotes": table("", lambda t: json.dumps({"ts": str(t), "tags": [1, {"time": 2}]})),
}


def run(warmcell, content, *args, status=0):
    return warmcell(*COMMAND, *args, input=content if isinstance(content, bytes) else content.encode(), status=status)


@pytest.mark.parametrize("form", SAVED)
def test_saved_trace_gives_the_result_of_the_clean_one(warmcell, form):
    result = run(warmcell, SAVED[form])
    assert_has(json.loads(result.out), fixed_pool(TIMES, 6, 2))
    assert f"read {len(TIMES)} claims over 2" in result.err


@pytest.mark.parametrize(("unit", "scale"), [("s", 1), ("ms", 10**3), ("us", 10**6), ("ns", 10**9)])
def test_unix_times_keep_every_digit_in_each_unit(warmcell, unit, scale):
    def row(time):
        return (
            f"1,{1700000000 + time:.3f}" if scale == 1 else f"1,{(1700000000000 + round(time * 1000)) * scale // 1000}"
        )

    result = run(warmcell, table("time,seen", row), "--time-column", "SEEN", "--time-unit", unit)
    assert_has(json.loads(result.out), fixed_pool(TIMES, 6, 2))


def test_column_can_be_counted_to_where_there_is_no_header(warmcell):
    result = run(warmcell, table("", lambda t: f"9,{t}"), "--time-column", "2")
    assert_has(json.loads(result.out), fixed_pool(TIMES, 6, 2))


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("time\n1\n\nsoon\n", 4, "neither a number nor a date"),
        ("id,time\n1,2\n2,\n", 3, "has no time"),
        ("id,time\n1,2\n2,3,5\n", 3, "a value with a comma in it needs quotes"),
        ("id,size\n1,2\n", 1, "choose one with --time-column: id, size"),
        ("time,timestamp\n1,2\n", 1, "could be the same thing"),
        ("1,5\n2,5\n", 1, "could part columns or mark decimals"),
        ("1,2\nid,time\n3,4\n", 1, "stands above the header"),
        ('time\n"1,234"\n"2,500"\n', 2, "decimals or thousands"),
        ("id;time\n1;900\n2;1.250\n", 3, "decimals or thousands"),
        ("id;time\n1;0,5\n2;1.234\n", 3, "line 3 has a decimal point and line 2 a decimal comma"),
        ("time\n01/02/2024 10:00:00\n", 2, "day and month"),
        ("01/02/2024 10:00:00\n01/02/2024 10:00:01\n", 1, "day and month"),
        ("2024-02-30 10:00:00\n2024-03-01 10:00:00\n", 1, "not a date and time that exists"),
        ("time\n10:00:00\n", 2, "has no date"),
        ("time\n2024-02-30T10:00:00Z\n", 2, "not a date and time that exists"),
        ("time\n2024-02-03 10:00:00 CST\n", 2, "time zone"),
        ("time\n2024-02-03T10:00:00Z\n2024-02-03T10:00:01\n", 3, "line 2 has a date with a time zone"),
        ("time\n2024-02-03T10:00:00Z\n5\n", 3, "is a number"),
        ("time\n1700000000000000000\n", 2, "--time-unit"),
        ("time\nnan\n", 2, "neither a number"),
        ("time,duration\n1,-2\n", 2, "is negative"),
        ('time,note\n1,"open\n2,x\n3,y\n', 2, "quote in this row is not closed"),
        ('time,note\n1,"open\n2,x\n3,"again\n4,y\n', 2, "quote in this row is not closed"),
        ("time\n1\n\0\n", 3, "NUL byte"),
        ('{"time": 1}\n{"time": 2\n', 2, "one whole object"),
        ('{"time": 1}\n{"size": 2}\n', 2, "no column is named like a time"),
        ('claims\n{"time": 1}\n', 1, "one whole object"),
        ("time,warmcell_format\n1,2\n", 2, "use a later warmcell"),
        ("time,pool,warmcell_format\n1,a,1\n2,a\n", 3, "cut short"),
    ],
)
def test_what_cannot_be_read_gets_its_line_and_its_cause(warmcell, content, line, cause):
    error = run(warmcell, content, status=2).err
    assert f"stdin:{line}: " in error and cause in error


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no claims"),
        (b"time\n", "no claims"),
        (b"PK\3\4", "a workbook"),
        (SAVED["gzip"][:-20], "cut short"),
        (gzip.compress(b"1\n2\n") + b"3\n", "something else follows its gzip data"),
        (b"1" * (17 << 20), "limited to 16 MiB"),
    ],
    ids=["empty", "only a header", "workbook", "half a gzip", "text after gzip", "endless line"],
)
def test_file_that_is_no_trace_is_refused(warmcell, content, cause):
    assert cause in run(warmcell, content, status=2).err


def test_lines_that_are_passed_over_are_counted_aloud(warmcell):
    error = run(warmcell, "A title\ntime\n1\n# 2\n3\n").err
    assert "1 line above line 2 as a title" in error and "1 comment" in error and "read 2 claims" in error
    assert "1 line above line 2" in run(warmcell, "#N/A\n1\n").err


@pytest.mark.parametrize("order", [1, -1])
def test_pool_leaves_out_json_rows_that_name_none_wherever_they_stand(warmcell, order):
    rows = ['{"time": 0, "duration": 1}', '{"time": 7, "pool": "a"}', '{"time": 5, "pool": "a"}']
    error = run(warmcell, "\n".join(rows[::order]), "--pool", "a").err
    assert "read 2 claims over 2s" in error and "left out 1 claims" in error


def test_estimator_learns_the_date_only_from_a_trace_that_has_one(warmcell):
    def utc(content):
        (warmcell.folder / "t").write_text(content)
        return series(warmcell, "t", 1, estimator=warmcell.test_plugin("sim/scripted"))[0]["estimator_utc"]

    assert utc("1971-01-01T01:00:00+01:00\n") == 365 * 86400
    assert utc("1700000000\n") == 1700000000 and utc("17\n") == -1


def test_recording_of_format_1_keeps_opening(warmcell):
    (warmcell.folder / "r.csv").write_text(
        "time,pool,wait,duration,lead_time,outcome,warmcell_format\n"
        "2026-01-05T09:00:01.000000Z,a,0.000000,2.500000,4.000000,released,1\n"
        "2026-01-05T09:00:00.000000Z,a,0.000000,,4.000000,stopped,1\n"
        "2026-01-05T09:00:00.500000Z,b,0.250000,0.000000,,timed-out,1\n"
        "2026-01-05T09:00:09.000000Z,b,0.000000,1.000000,0.125000,expired,1\n"
    )
    assert_has(simulate(warmcell, "r.csv", "recorded", "--pool", "a", size=1), {"claims": 2, "max_wait_seconds": 3})
    assert_has(simulate(warmcell, "r.csv", "recorded", "--pool", "b"), {"claims": 2, "max_wait_seconds": 0.125})
    command = ["simulate", "--trace", "r.csv", "--lead-time", "1"]
    assert "several pools are played as one" in warmcell(*command).err
    assert 'no claim of pool "cc"' in warmcell(*command, "--pool", "cc", status=2).err
