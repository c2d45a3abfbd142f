import shutil

import pytest
from PIL import Image

from tpmil.slides.finding import clashes, find_files, find_slides, slide_id, slide_parts
from tpmil.slides.identity import content_key


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.1.svs", "a.1"),
        ("é b.SVS", "é b"),
        ("a.OME.tiff", "a"),
        ("a.1.ome.zarr", "a.1"),
        ("home.tif", "home"),
        ("a.1.h5", "a.1"),
        ("gone.dcm", "gone"),
    ],
)
def test_the_id_is_the_name_without_its_extension(name, expected):
    assert slide_id(name) == expected


def test_folders_are_searched_deeply_and_without_hidden_files(tmp_path):
    slides = touch(tmp_path, "a/z.ndpi", "b.SVS")
    touch(tmp_path, "._b.SVS", ".trash/c.svs", "notes.txt")
    assert find_slides([tmp_path]) == slides


def test_a_named_file_passes_through_once_whatever_it_is(tmp_path):
    slide, notes = touch(tmp_path, "a.svs", "notes.txt")
    missing = tmp_path / "missing.svs"
    assert find_slides([notes, missing, slide, tmp_path]) == [notes, missing, slide]


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "store/a.h5", "cohort/b.h5", "cohort/c.svs")
    (tmp_path / "cohort/linked").symlink_to(tmp_path / "store")
    (tmp_path / "cohort/loop").symlink_to(tmp_path / "cohort")
    assert [path.name for path in find_files([tmp_path / "cohort"], [".h5"])] == ["b.h5", "a.h5"]


def test_masks_and_thumbnails_are_not_slides(tmp_path):
    touch(tmp_path, "a.svs", "thumbnails/a.jpg")
    for mode in ("1", "L", "P", "RGB"):
        Image.new(mode, (4, 4)).save(tmp_path / f"{mode}.png")
    assert {path.name for path in find_slides([tmp_path])} == {"a.svs", "RGB.png"}


def test_mirax_and_vms_slides_are_listed_once(tmp_path):
    slides = touch(tmp_path, "m.mrxs", "v/v.vms")
    touch(tmp_path, "m/Data0000.dat", "m/preview.jpg", "v/v(1,0).jpg", "v/v_macro.jpg")
    assert find_slides([tmp_path]) == slides


def test_unsupported_slides_are_listed_once_without_their_companions(tmp_path):
    slides = touch(tmp_path, "b.qptiff", "c.VSI", "d.isyntax", "m/1.mdsx")
    touch(tmp_path, "_c_/stack1/frame_t.tif", "_c_/stack1/frame_t.ets", "d.jpg", "m/label.jpg")
    touch(tmp_path, "e.ome.zarr/.zgroup", "e.ome.zarr/0/macro.png", "e.ome.zarr/labels.zarr/0")
    assert find_slides([tmp_path]) == sorted([*slides, tmp_path / "e.ome.zarr"])
    assert find_slides([tmp_path / "e.ome.zarr"]) == [tmp_path / "e.ome.zarr"]


def test_a_converted_slide_is_listed_in_place_of_the_original_beside_it(tmp_path, write_dicom):
    originals = touch(tmp_path, "a.vsi", "b.isyntax")
    touch(tmp_path, "a.zarr/.zgroup")
    converted, elsewhere = touch(tmp_path, "A.ome.tiff", "other/a.vsi")
    dicom = [write_dicom(tmp_path / f"b/{level}.dcm", series=1) for level in range(2)]
    assert find_slides([tmp_path]) == [converted, dicom[0], elsewhere]
    assert find_slides([originals[0], converted]) == [converted]


def test_a_half_done_conversion_does_not_clash_with_its_original(tmp_path):
    original, _ = touch(tmp_path, "a.vsi", "a.ome.zarr/.zgroup")
    assert find_slides([tmp_path]) == [original]


def test_a_zarr_is_known_by_its_headers_and_not_by_its_chunks(tmp_path):
    header, _ = touch(tmp_path, "a.zarr/.zattrs", "a.zarr/0/0.0")
    assert slide_parts(tmp_path / "a.zarr") == [header]
    before = content_key(tmp_path / "a.zarr")
    header.write_text("{}")
    assert content_key(tmp_path / "a.zarr") != before


def test_a_folder_of_dicom_files_is_one_slide_named_after_the_folder(tmp_path, write_dicom):
    files = [write_dicom(tmp_path / "case 7" / f"{level}.dcm", series=1) for level in range(3)]
    assert find_slides([tmp_path]) == find_slides(files) == files[:1]
    assert {slide_id(path) for path in files} == {"case 7"}


def test_dicom_slides_that_share_a_folder_stay_apart(tmp_path, write_dicom):
    for name, series in [("a0", 1), ("a1", 1), ("b0", 2), ("b1", 2)]:
        write_dicom(tmp_path / f"{name}.dcm", series)
    touch(tmp_path, "broken.dcm")
    assert [slide_id(path) for path in find_slides([tmp_path])] == ["a0", "b0", "broken"]


def test_an_id_used_twice_is_a_clash(tmp_path):
    paths = touch(tmp_path, "x/a.svs", "y/A.tiff", "b.svs")
    assert clashes(paths) == {"a": paths[:2]}


def test_the_key_follows_the_content_and_not_the_name(tmp_path):
    first = tmp_path / "a.svs"
    first.write_bytes(bytes(3_000_000))
    key = content_key(first)
    assert content_key(shutil.copy(first, tmp_path / "b.svs")) == key
    for changed in (bytes(3_000_001), bytes(2_999_999) + b"x", b"x" + bytes(2_999_999)):
        first.write_bytes(changed)
        assert content_key(first) != key


def test_the_key_covers_every_file_of_a_slide(tmp_path, write_dicom):
    mirax, data = touch(tmp_path, "m.mrxs", "m/Data0000.dat")
    dicom, other_level = (write_dicom(tmp_path / f"d/{level}.dcm", 1) for level in range(2))
    before = {content_key(mirax), content_key(dicom)}
    for part in (data, other_level):
        part.write_bytes(part.read_bytes() + b"more")
    assert not before & {content_key(mirax), content_key(dicom)}
