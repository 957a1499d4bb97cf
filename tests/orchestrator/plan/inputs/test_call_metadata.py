from datetime import UTC, datetime
from pathlib import Path

import pytest

from orchestrator.errors import InputError
from orchestrator.plan.inputs.call_metadata import CallMetadata, read_metadata

FILES = [Path("calls/a.wav"), Path("calls/007.wav")]
PLAIN = (
    "file,order,customer_id,load,vip,agent_version,started_at\n"
    "a.wav,00123,42,0.5,true,1.10,2026-03-01 09:30\n"
    "007.wav,456,43,2,false,1.2,\n"
)


def read(tmp_path, content, files=FILES):
    (tmp_path / "m.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_metadata(tmp_path / "m.csv", files)


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "sep=;\n" + PLAIN.replace(",", ";").replace("0.5", "0,5"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("file,", "FILE,").replace("customer_id", "Customer ID").replace("true", "TRUE"),
        "Calls in March,,\n\n" + PLAIN.replace("\n", ",\n,,,\n\n"),
        PLAIN + PLAIN,
        PLAIN.replace(".wav", ""),
        PLAIN.replace("a.wav", '".\\calls\\a.wav"') + "other.wav,1,1,1,true,1,\n",
    ],
)
def test_however_it_was_saved_it_says_the_same_and_identifiers_stay_text(saved, tmp_path):
    assert read(tmp_path, saved) == [
        CallMetadata(
            "1.10",
            started_at=datetime(2026, 3, 1, 9, 30, tzinfo=UTC),
            other={"order": "00123", "customer_id": "42", "load": 0.5, "vip": True},
        ),
        CallMetadata("1.2", other={"order": "456", "customer_id": "43", "load": 2, "vip": False}),
    ]


@pytest.mark.parametrize("cell", ["1250.25", "1,250.25", "1.250,25", "1\u00a0250,25", "1.25025E+03"])
def test_a_number_is_read_as_spreadsheets_write_it_and_a_gap_in_numbers_is_no_value(cell, tmp_path):
    found = read(tmp_path, f"file;load\na.wav;{cell}\n007.wav;#N/A\n")

    assert [each.other for each in found] == [{"load": 1250.25}, {}]


def test_files_of_one_name_are_told_apart_by_their_folders(tmp_path):
    found = read(
        tmp_path, "file,route\nmon/a.wav,eu\ntue/a.wav,us\n", [Path("x/tue/a.wav"), Path("mon/a.wav")]
    )

    assert [each.route for each in found] == ["us", "eu"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,region\na.wav,eu\n", "no header row names 'file'"),
        ("file,region\nb.wav,eu\n", "no row is for 'calls/a.wav'"),
        ("file,region\na.wav,eu\na.wav,us\n", r"m.csv:3: file: line 2 is for 'a.wav' too"),
        ("file,Region,region\na.wav,eu,us\n", "m.csv:1: region: two columns"),
        ("file,region\na.wav,Paris, France\n", "m.csv:2: column 3: 'France' is under no heading"),
        ('file,region\na.wav,"eu\nb.wav,us\n', "m.csv:2: this row cannot be read"),
        ("file;load\na.wav;1,234\n", "m.csv:2: load: .* Fix: write 1234 or 1.234"),
        ("file,started_at\na.wav,01/02/2026\n", "m.csv:2: started_at: .* the year first"),
        ("file,bargeintype\na.wav,voice\n", "speech or hotword"),
        ("file,region\na.wav,Zürich\n".encode("cp1252"), "m.csv:2: this is not UTF-8"),
    ],
)
def test_what_cannot_be_read_one_way_is_refused_with_its_line(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, FILES[:1])
