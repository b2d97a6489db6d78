"""`plait run` reads what NumPy writes, and NumPy reads what it saves."""

import io
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

ARRAY = np.arange(24).reshape(2, 3, 4)


def identity(dtype, shape):
    kind = "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"
    return f"func @main(%x: {kind}{list(shape)}) -> (y: {kind}{list(shape)}) {{ return %x }}"


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def npz(compression=zipfile.ZIP_STORED, array=ARRAY):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        archive.writestr("x.npy", npy(array))
        archive.comment = b"a comment"
    return stream.getvalue()


@pytest.fixture
def check_round_trip(shell, tmp_path):
    def check(name, content, array):
        (tmp_path / name).write_bytes(content)
        (tmp_path / "copy.plait").write_text(identity(array.dtype, array.shape))
        shell(f"plait run copy.plait --input x={name} --output-dir .")
        native = array.astype(array.dtype.newbyteorder("="))
        assert_array_equal(np.load(tmp_path / "y.npy"), native, strict=True)

    return check


@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "<i4", ">u8", ">f2", "<f4", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_types_and_orders(check_round_trip, dtype, order):
    array = ARRAY.astype(dtype, order=order)
    check_round_trip("x.npy", npy(array), array)


@pytest.mark.parametrize(("version", "shape"), [((1, 0), ()), ((2, 0), (5,)), ((3, 0), (0, 3))])
def test_versions_and_shapes(check_round_trip, version, shape):
    array = np.full(shape, 7.5)
    check_round_trip("a=b.npy", npy(array, version), array)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("zip64", [False, True])
def test_archives(check_round_trip, monkeypatch, compression, zip64):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 0)
    array = np.random.default_rng(0).random(100_000)
    check_round_trip("x.npz", npz(compression, array), array)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.npy", b"text", "'x.npy' is not a .npy file"),
        ("x.npy", npy(ARRAY)[:40], "'x.npy' ends inside its header"),
        ("x.npy", npy(ARRAY)[:-1], "has 191 bytes of data, but i64[2, 3, 4] takes 192"),
        ("x.npy", npy(ARRAY).replace(b"Y\1", b"Y\7"), "has format version 7; expected 1 to 3"),
        ("x.npy", npy(ARRAY).replace(b"(2, 3", b"(2,-3"), "damaged header: expected a size"),
        ("x.npy", npy(ARRAY).replace(b"shape", b"shade"), "damaged header: expected the keys"),
        ("x.npy", npy(np.complex64(ARRAY)), 'holds elements of type "<c8"'),
        ("x.npy", npy(np.array([None])), 'holds elements of type "|O"'),
        ("x.npy", npy(np.zeros(2, "i4,f4")), "holds records, not numbers"),
        ("x.npz", npz()[:-30], "'x.npz' is truncated, or is not a ZIP archive"),
        ("x.npz", npz().replace(b"<i8", b"<f8"), "\"x.npy\" in 'x.npz' is damaged"),
        ("x.npz", npz(zipfile.ZIP_BZIP2), "neither stored nor deflated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(shell, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    assert message in shell(f"plait run unread.plait --input x={name}", status=1)
