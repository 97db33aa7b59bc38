import numpy as np
import pytest
from PIL import Image

from reidfuse.data import InputError, read_dataset, read_image, read_images, read_text

MANIFEST_TEXT = (
    "path,person,camera\nsub/a.png,é-02,left\nsub/b.png,007,right\nc é.png,7,left\nd.png,visitor a,right\n"
)
EXPECTED_RECORDS = [
    ("sub/b.png", "007", "right"),
    ("c é.png", "7", "left"),
    ("d.png", "visitor a", "right"),
    ("sub/a.png", "é-02", "left"),
]
BOX_HEADER = "path,person,x,y,width,height\n"


@pytest.fixture
def write_manifest(write_tree):
    def write_manifest_file(content):
        path = write_tree(["sub/a.png", "sub/b.png", "c é.png", "d.png"]) / "list.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_manifest_file


MANIFEST_VARIANTS = {
    "default": MANIFEST_TEXT,
    "semicolons": MANIFEST_TEXT.replace(",", ";"),
    "tabs": MANIFEST_TEXT.replace(",", "\t"),
    "spaces": MANIFEST_TEXT.replace(",", " , "),
    "bom": MANIFEST_TEXT.encode("utf-8-sig"),
    "utf-16": MANIFEST_TEXT.replace(",", "\t").encode("utf-16"),
    "windows-1252": MANIFEST_TEXT.encode("cp1252"),
    "crlf": MANIFEST_TEXT.replace("\n", "\r\n"),
    "cr": MANIFEST_TEXT.replace("\n", "\r"),
    "upper case": MANIFEST_TEXT.replace("path,person", "Path,PERSON"),
    "title": "Crops, by person; May\n\n" + MANIFEST_TEXT.replace(",", ";"),
    "sep line": "sep=;\n" + MANIFEST_TEXT.replace(",", ";"),
    "empty rows": MANIFEST_TEXT.replace("\n", "\n\n,,\n"),
    "empty columns": MANIFEST_TEXT.replace("\n", ",,\n"),
    "backslashes": MANIFEST_TEXT.replace("sub/", ".\\sub\\"),
    "quotes": '"' + MANIFEST_TEXT.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "concatenated": MANIFEST_TEXT + "# again\n" + MANIFEST_TEXT,
    "equivalent Unicode labels": MANIFEST_TEXT.replace("é-02", "e\u0301-02").replace(
        "visitor a", "visitor\xa0a"
    ),
}


@pytest.mark.parametrize("variant_name", MANIFEST_VARIANTS)
def test_manifest_variants_produce_equal_records(write_manifest, variant_name):
    dataset = read_dataset(write_manifest(MANIFEST_VARIANTS[variant_name]))
    assert [(record.name, record.person, record.camera) for record in dataset.records] == EXPECTED_RECORDS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["€", "é", "Zoë – Müller"])
def test_read_text_decodes_short_text(tmp_path, text, encoding):
    (tmp_path / "text").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "text") == text


def test_boxes_crop_several_persons_from_one_frame(write_manifest):
    csv_rows = BOX_HEADER.replace(",", ";") + "d.png;1;0;0;4;8\nd.png;2;3,6;2.0;4;12\nd.png;3;;;;\n"
    first_record, second_record, whole_image_record = read_dataset(write_manifest(csv_rows)).records
    assert (first_record.box, second_record.box, whole_image_record.box) == (
        (0, 0, 4, 8),
        (4, 2, 4, 12),
        None,
    )
    np.testing.assert_array_equal(read_image(second_record), read_image(whole_image_record)[2:14, 4:8])


def test_ignored_columns_are_reported(write_manifest):
    assert (
        "Ignored columns: 'cam'"
        in read_dataset(write_manifest(MANIFEST_TEXT.replace("camera", "Cam"))).notes[1]
    )


def test_tilde_expands_to_home_directory(write_manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_manifest("path\n~/data/d.png\n")
    assert read_images(["~/data/list.csv"]).records[0].path == tmp_path / "data/d.png"


def test_absolute_path_without_person_is_read(write_manifest, tmp_path):
    (record,) = read_images([write_manifest(f"path\n{tmp_path / 'data' / 'd.png'}\n")]).records
    assert (record.name, record.person) == ("d.png", None)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "no header row"),
        ("d.png,1\n", "no header row"),
        ("path,person\n", "no rows"),
        ("Title\nfile,person\nd.png,1\n", "row 2: the header lacks the column 'path'"),
        ("path,person,Person\nd.png,1,2\n", "repeats the column 'person'"),
        ("path,person,x,y,w,h\nd.png,1,0,0,4,4\n", "lacks the column 'width'"),
        (
            "path,person\nd.png,1\n\nmissing.png,2\n",
            r"missing.png \(.*list.csv, row 4\): it cannot be opened",
        ),
        ("path,person\n,1\n", "row 2: the path is empty"),
        ("path,frame\na.mp4,0\n", "row 2: .* counted from 1"),
        ("path\na.mp4\n", "row 2: the path is a video"),
        ("path,person\nd.png,Smith, J\n", "row 2 has more cells"),
        ('path,person\nd.png,"1\nsub/a.png,2\n', "row 2: .* quote"),
        ("path,person\nd.png,1\nd.png,2\n", "row 3: d.png has another person or camera in row 2"),
        ("path,person,split\nd.png,1,val\n", "row 2: the split is 'val'"),
        ("path,person,split\nd.png,1,train\nsub/a.png,1,\n", "row 3: the split is empty"),
        (BOX_HEADER + "d.png,1,0,0,nan,4\n", "row 2: width is 'nan'"),
        (BOX_HEADER + "d.png,1,0.1,0.2,0.3,0.9\n", "row 2: .* size in pixels"),
        (BOX_HEADER + "d.png,1,50,0,4,4\n", "row 2.*outside"),
        (BOX_HEADER + 'd.png,1,"1,201",0,4,4\n', "thousands or a fraction"),
        (BOX_HEADER.replace(",", ";") + "d.png;1;1.201;0;4;4\n", "thousands or a fraction"),
    ],
)
def test_invalid_manifest_raises_with_row_and_cause(write_manifest, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_dataset(write_manifest(content))


def test_corrupt_manifest_returns_records_or_raises_with_path(write_manifest, corrupt_bytes):
    rng = np.random.default_rng(0)
    path = write_manifest(BOX_HEADER + "d.png,1,0,0,4,8\nsub/a.png,é,1,1,5,9\nsub/b.png,3,,,,\n")
    manifest_text = path.read_text(encoding="utf-8")
    accepted_count = 0
    for _ in range(400):
        path.write_bytes(corrupt_bytes(manifest_text.encode(rng.choice(["utf-8", "utf-16", "cp1252"])), rng))
        try:
            records = read_dataset(path).records
        except InputError as error:
            assert "list.csv" in str(error)
        else:
            assert {record.path.name for record in records} <= {"d.png", "a.png", "b.png"}
            assert all(read_image(record).size for record in records)
            accepted_count += 1
    # A truncated file or a changed label is still valid; a changed path or header is not.
    assert 10 <= accepted_count <= 390


def test_person_track_and_unlabelled_rows_are_read_together(write_manifest):
    csv_rows = "d.png,al,a,7,3\nsub/a.png,,b,7,4.0\nsub/b.png,-1,a,-1,\nc é.png,,b,,\n"
    dataset = read_dataset(write_manifest("Path,person,camera,Track,frame\n" + csv_rows))
    assert [(record.person, record.camera, record.track, record.frame) for record in dataset.records] == [
        (None, "a", None, None),
        (None, "b", None, None),
        (None, "b", "7", 4),
        ("al", "a", "7", 3),
    ]
    assert dataset.tracks.tolist() == ["", "", "7", "7"]
    assert [
        (timeline.camera, timeline.track, timeline.frames.tolist()) for timeline in dataset.timelines
    ] == [
        ("a", "7", [3]),
        ("b", "7", [4]),
    ]


def test_track_ids_are_prefixed_when_cameras_are_unused(write_manifest):
    dataset = read_dataset(
        write_manifest("path,person,camera,track\nd.png,al,,\nsub/a.png,,a,7\nsub/b.png,,b,7")
    )
    assert dataset.cameras is None and dataset.tracks.tolist() == ["a/7", "b/7", ""]


def test_camera_labels_are_case_insensitive(write_manifest):
    path = write_manifest("path,person,camera\nd.png,1,Door\nsub/a.png,2,DOOR\nsub/b.png,3,Hall\n")
    assert (
        read_dataset(path).cameras.tolist()
        == read_images([path]).cameras.tolist()
        == ["door", "door", "Hall"]
    )


@pytest.mark.parametrize(
    "content", ["path,person\nd.png,Иван".encode("cp1251"), b"path,person\nd.png,\xc3\xa9\xff"]
)
def test_assumed_encoding_is_reported(write_manifest, content):
    assert "read as Windows-1252" in read_dataset(write_manifest(content)).notes[1]
    assert "UTF-8" not in " ".join(read_dataset(write_manifest("path,person\nd.png,Иван")).notes)


@pytest.mark.parametrize("box", ["2,2,0,8", "0,0,0,0", "2,2,4,-3", "2,2,0.4,8"])
def test_empty_boxes_are_unreadable(write_manifest, box):
    path = write_manifest(f"{BOX_HEADER}d.png,1,0,0,4,8\nd.png,2,{box}\nd.png,3,{box}\n")
    with pytest.raises(InputError, match=r"(?s)row 3.*the box is empty.*`skip_unreadable`"):
        read_dataset(path)
    dataset = read_dataset(path, skip_unreadable=True)
    assert dataset.persons.tolist() == ["1"] and "Skipped 2 unreadable" in dataset.notes[1]


PIXEL_BOXES = np.array([[40 + 45 * index, 30 + 15 * index, 48, 128] for index in range(12)])


@pytest.mark.parametrize(
    ("boxes", "expected_message"),
    [
        (PIXEL_BOXES / [6.4, 3.6, 6.4, 3.6], "percent"),
        (np.rint(PIXEL_BOXES / [6.4, 3.6, 6.4, 3.6]), "percent"),
        (PIXEL_BOXES / [640, 360, 640, 360], "fractions"),
        (np.hstack([PIXEL_BOXES[:, :2], PIXEL_BOXES[:, :2] + PIXEL_BOXES[:, 2:]]), "two corners"),
    ],
)
def test_non_pixel_boxes_raise(write_manifest, tmp_path, boxes, expected_message):
    def write_boxes(boxes):
        return write_manifest(
            "path,x,y,width,height\n"
            + "".join(f"f.png,{x},{y},{width},{height}\n" for x, y, width, height in boxes)
        )

    path = write_boxes(PIXEL_BOXES)
    Image.new("RGB", (640, 360)).save(tmp_path / "data/f.png")
    assert len(read_images([path]).records) == 12
    with pytest.raises(InputError, match=expected_message):
        read_dataset(write_boxes(boxes), skip_unreadable=True)
