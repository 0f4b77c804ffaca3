"""Tables as people save them, and as a spreadsheet opens ours."""

import csv
import io
import logging
import random
import re
import zipfile
from datetime import date

import pytest
from openpyxl import Workbook

from vasculum import UsageError
from vasculum.io.tabular import IMAGE_SYNONYMS, encode_csv, read_table

TABLE = "image,µm/px,patient\na.jpg,21.5,Müller\nb.jpg,20.25,Zoë\n"
EXPECTED = [
    {"image": "a.jpg", "scale": "21.5", "patient": "Müller"},
    {"image": "b.jpg", "scale": "20.25", "patient": "Zoë"},
]


def read_rows(path):
    rows = read_table(path, ["image"], {"image": IMAGE_SYNONYMS, "scale": "µmpx"})
    return [cells for _, cells in rows]


def create_workbook():
    workbook = Workbook()
    for row in csv.reader(io.StringIO(TABLE)):
        workbook.active.append(row)
    return workbook


def encode_workbook(workbook, edit_xml=lambda xml: xml):
    workbook.save(original := io.BytesIO())
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(file := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, edit_xml(source.read(name)))
    return file.getvalue()


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, name="table.csv"):
        if isinstance(content, Workbook):
            content = encode_workbook(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_rows(tmp_path / name)

    return write_and_read


@pytest.fixture
def list_warnings(caplog, monkeypatch):
    logger = logging.getLogger("vasculum.io.tabular")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    return lambda: [message.partition(": ")[2] for message in caplog.messages]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t|")
def test_encodings_and_delimiters_are_equivalent(encoding, delimiter, read_content):
    text = TABLE.replace(",", delimiter).replace("\n", "\r\n")
    assert read_content(text.encode(encoding)) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        f"Photograph\n\n{TABLE},,\n",
        "sep=;\n" + TABLE.replace(",", ";"),
        TABLE.replace("\n", "\r"),
        TABLE.replace("\n", ",\n"),
        TABLE.replace("b.jpg", "image,µm/px,patient\nb.jpg"),
    ],
)
def test_captions_and_padding_are_skipped(text, read_content):
    assert read_content(text) == EXPECTED


def test_quoted_cells_keep_line_numbers(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        'image,note,n\na,"dim, ""soft""\nretake",1\nb,5" lens,2'
    )
    assert read_table(path, ["image"], {}) == [
        (2, {"image": "a", "note": 'dim, "soft"\nretake', "n": "1"}),
        (4, {"image": "b", "note": '5" lens', "n": "2"}),
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('image,n,camera\na,1,"\nb,2,"\n', "line 2: a quotation mark in cell C2"),
        ('image;camera;n\na;x;1\nb;";2\nc;";3\n', "cell B3"),
        ('image,camera,site\na,","\n', "cell B2"),
        ('image,camera\na,x\nb,"', "cell B3"),
        ('image,note,n\na,"dim,1\nb,,2\nc,"bright,3\n', "cell B2"),
        ('image,note\na,"dim\nb,5"\n', "cell B2"),
        ("image,scale\na,21,5\n", "line 2 has more cells than the header: '5'"),
        ("image,age,age\n", r"two columns named age \(cells B1 and C1\)"),
        ("image,name\na,Иванов\n".encode("cp1251"), "Save it as UTF-8"),
        (TABLE.encode() + "c.jpg,1,José\n".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_ambiguous_text_is_refused(content, expected, read_content):
    with pytest.raises(UsageError, match=expected):
        read_content(content)


def test_untitled_column_is_reported(read_content, list_warnings):
    assert read_content(",image\n0,a\n1,b\n") == [{"image": "a"}, {"image": "b"}]
    assert list_warnings() == ["columns without a title are left out, starting at A2."]


@pytest.mark.parametrize("name", ["a.xlsx", "a.XLSM", "misnamed.csv"])
def test_workbook_is_read(name, read_content):
    assert read_content(create_workbook(), name) == EXPECTED


def test_xls_is_refused_by_name(read_content):
    with pytest.raises(UsageError, match=r"\.xls files are not supported\. Save it as \.xlsx"):
        read_content(b"\xd0\xcf\x11\xe0", "a.xls")


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheet_is_ignored(state, read_content):
    workbook = create_workbook()
    hidden = workbook.create_sheet("old", 0)
    hidden.append(["image", "µm/px"])
    hidden.append(["a.jpg", 99])
    hidden.sheet_state = state
    assert read_content(workbook) == EXPECTED


def test_active_sheet_decides_between_tables(read_content, list_warnings):
    workbook = create_workbook()
    workbook.copy_worksheet(workbook.active)["B2"] = 7
    workbook.create_sheet("notes")
    workbook.active = 1
    assert read_content(workbook)[0]["scale"] == "7"
    assert list_warnings() == ["of the sheets 'Sheet', 'Sheet Copy', only 'Sheet Copy' is read."]
    workbook.active = 2
    with pytest.raises(UsageError, match="'Sheet', 'Sheet Copy' could each be the table"):
        read_content(workbook)


def test_hidden_columns_are_left_out_and_named_once(read_content, list_warnings):
    workbook = create_workbook()
    workbook.active.column_dimensions.group("B", "C", hidden=True)
    workbook.active["B3"] = "=1+1"
    assert read_content(workbook) == [{"image": "a.jpg"}, {"image": "b.jpg"}]
    assert list_warnings() == ["hidden columns are left out: µm/px, patient."]


def test_filtered_rows_are_kept(read_content):
    workbook = create_workbook()
    workbook.active.row_dimensions[2].hidden = True
    assert read_content(workbook) == EXPECTED


def test_merged_value_fills_each_row(read_content):
    workbook = create_workbook()
    workbook.active.merge_cells("B2:B9")
    assert [row["scale"] for row in read_content(workbook)] == ["21.5", "21.5"]


@pytest.mark.parametrize(
    ("cell_xml", "expected"),
    [
        (b'<c r="B2"><f>43/2</f><v>21.5</v></c>', "21.5"),
        (b'<c r="B2"><f>0.1+0.2</f><v>0.30000000000000004</v></c>', "0.3"),
        (b'<c r="B2" t="str"><f>""</f><v></v></c>', ""),
        (b'<c r="B2"><f>43/2</f><v/></c>', None),
        (b'<c r="B2"><f>43/2</f><v>0</v></c>', None),  # XlsxWriter's placeholder
    ],
)
def test_formula_needs_stored_result(cell_xml, expected, read_content):
    content = encode_workbook(
        create_workbook(), lambda xml: re.sub(rb'<c r="B2".*?</c>', cell_xml, xml)
    )
    if expected is None:
        with pytest.raises(UsageError, match="cell B2 is a formula without a stored result"):
            read_content(content)
    else:
        assert read_content(content)[0]["scale"] == expected


def test_cells_are_formatted_as_shown(read_content):
    workbook = Workbook()
    workbook.active.append(["image", "visit", "dilated", "age"])
    workbook.active.append([12, date(2024, 3, 4), True, 61.0])
    workbook.active["A2"].number_format = "0000"
    assert read_content(workbook) == [
        {"image": "0012", "visit": "2024-03-04", "dilated": "TRUE", "age": "61"}
    ]


def test_formatted_last_cell_adds_no_rows(read_content):
    workbook = create_workbook()
    workbook.active["XFD1048576"].number_format = "0.0"  # 17 billion cells, if all were visited
    assert read_content(workbook) == EXPECTED


def test_mutated_text_loses_no_cell_silently(read_content, list_warnings):
    """Each value is returned, unless the table is refused or the value's column reported."""
    generator, outcomes = random.Random(0), []
    insertions = [*',;\t|"\n\r \0\ufeffé', '""', ',"', '"\n', "\r\n", ',"\n']
    values = [f"v{row}{column}" for row in range(4) for column in range(3)]
    for _ in range(600):
        delimiter = generator.choice(",;\t")
        tokens = [
            token
            for index, value in enumerate(values)
            for token in (value, "\n" if index % 3 == 2 else delimiter)
        ]
        for _ in range(generator.randint(1, 3)):
            index = generator.randrange(len(tokens))
            if tokens[index] in values or generator.random() < 0.7:
                tokens.insert(index, generator.choice(insertions))
            else:
                del tokens[index]
        text = delimiter.join(["image", "b", "c\n"]) + "".join(tokens)
        try:
            rows = read_content(text.encode(generator.choice(["utf-8", "utf-16"])))
        except UsageError:
            outcomes.append("refused")
            continue
        outcomes.append("read")
        cells = " ".join(cell for row in rows for cell in row.values())
        assert re.findall(r"v\d\d", cells) == values, text
    assert list_warnings() == []
    assert outcomes.count("read") > 100
    assert outcomes.count("refused") > 100


@pytest.mark.parametrize("is_workbook", [False, True])
def test_mutated_bytes_raise_only_usage_error(is_workbook, read_content):
    generator, workbook, refusal_count = random.Random(0), create_workbook(), 0
    workbook.active.merge_cells("B2:B3")
    workbook.active.column_dimensions["C"].hidden = True

    def mutate_bytes(content):
        start = generator.randrange(len(content))
        replacement = generator.choice([b"", b"9999999", b"-", generator.randbytes(2)])
        return content[:start] + replacement + content[start + generator.randrange(3) :]

    def mutate_sheet(xml):
        return mutate_bytes(xml) if b"<sheetData>" in xml else xml

    for _ in range(60 if is_workbook else 300):
        content = (
            encode_workbook(workbook, mutate_sheet) if is_workbook else mutate_bytes(TABLE.encode())
        )
        try:
            assert len(read_content(content)) <= 3
        except UsageError:
            refusal_count += 1
    assert refusal_count > 10


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (True, "true"),
        (False, "false"),
        (None, ""),
        (-2.5, "-2.5"),
        ("-2,5", "-2,5"),
        ("-", "-"),
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-1+cmd", "'-1+cmd"),
        ("ok;=1+1", "ok;'=1+1"),
        ("ok\t+A1", "ok\t'+A1"),
        ("ok\n=1+1", "ok\n'=1+1"),
        ('ok;"=1+1"', 'ok;\'"=1+1"'),
        ("dim; a=b; 1;-2", "dim; a=b; 1;-2"),
    ],
)
def test_written_cell_is_never_a_formula(cell, expected):
    text = encode_csv(["id", "value"], [{"id": 1, "value": cell}]).decode()
    assert list(csv.reader(io.StringIO(text))) == [["id", "value"], ["1", expected]]


def test_byte_order_mark_precedes_only_non_ascii_text():
    assert encode_csv(["a"], [{"a": "x"}]) == b"a\r\nx\r\n"
    assert encode_csv(["a"], [{"a": "é"}]) == "a\r\né\r\n".encode("utf-8-sig")
