import gzip
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from helpers import same

import explorer as ex

M = np.array([[1, 0, 2], [0, 0, 0], [0, 3, 0]])


@pytest.mark.parametrize(
    ("format", "pos", "crd", "values"),
    [
        ("csr", [None, [0, 2, 2, 3]], [None, [0, 2, 1]], [1, 2, 3]),
        ("csc", [None, [0, 1, 2, 3]], [None, [0, 2, 0]], [1, 3, 2]),
        ("dcsr", [[0, 2], [0, 2, 3]], [[0, 2], [0, 2, 1]], [1, 2, 3]),
        (("compressed", "dense"), [[0, 2], None], [[0, 2], None], [1, 0, 2, 0, 3, 0]),
    ],
)
def test_levels(format, pos, crd, values):
    a = ex.sparse(M, format)
    as_lists = [[x if x is None else x.tolist() for x in arrays] for arrays in (a.pos, a.crd)]
    assert (as_lists, a.values.tolist()) == ([pos, crd], values)
    same(a.to_dense(), M)
    same(a.to_scipy().toarray(), M)
    assert " ".join(map(str, values)) in a._repr_html_() and "·" in a._repr_html_()


def test_it_cannot_be_changed_after_it_was_checked():
    with pytest.raises(ValueError, match="WRITEABLE"):
        ex.sparse(M, "csr").crd[1].setflags(write=True)


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_every_scipy_format(kind, family):
    same(ex.sparse(getattr(scipy.sparse, f"{kind}_{family}")(M), "dcsc").to_dense(), M)


@pytest.mark.parametrize("index_dtype", ["int32", "int64"])
def test_unsorted_duplicates_and_explicit_zeros_are_taken_as_they_come(index_dtype):
    indices, pointers = np.array([2, 0, 2, 1], index_dtype), np.array([0, 3, 4], index_dtype)
    messy = scipy.sparse.csr_array((np.array([1.0, 5, 2, 0]), indices, pointers), (2, 3))
    same(ex.lower(lambda a: a.max(1), messy)(messy), [5.0, 0.0])
    assert ex.sparse(messy).values.tolist() == [5, 3, 0]
    assert (messy.indices.tolist(), messy.data.tolist()) == ([2, 0, 2, 1], [1, 5, 2, 0])


@pytest.mark.parametrize(
    ("kind", "array", "position", "value"),
    [
        ("csr", "indices", 0, 99),
        ("csr", "indices", 1, -1),
        ("csr", "indptr", 1, 3000),
        ("csc", "indptr", -1, 50),
        ("csc", "indptr", 0, 1),
        ("coo", "row", 0, 7),
    ],
)
def test_corrupt_indices_never_reach_c(kind, array, position, value):
    broken = scipy.sparse.coo_array(M).asformat(kind)
    low = ex.lower(np.sum, broken)
    getattr(broken, array)[position] = value
    with pytest.raises(ex.ShapeError, match="corrupt"):
        low(broken)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ex.sparse(M, "coo"), "no sparse format"),
        (lambda: ex.sparse(M[0], "csr"), "rank 1"),
        (lambda: ex.sparse(M, "compressed", order=(0, 0)), "each axis once"),
        (lambda: ex.sparse(M.astype("float16"), "csr"), "float16"),
        (lambda: ex.lower(lambda a: a.sum(0), ex.sparse(M), out_format="csr"), "rank 1"),
        (lambda: ex.sparse(scipy.sparse.coo_array((10**10, 10**10)), "csr"), "compressed"),
    ],
)
def test_bad_formats(call, words):
    with pytest.raises(ex.ExplorerError, match=words):
        call()


FILE = "%%MatrixMarket matrix coordinate real symmetric\n% a comment\n2 2 2\n1 1 1.5\n2 1 -3\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.mtx", FILE.encode()),
        ("dos.txt", FILE.replace("\n", "\r\n").encode()),
        ("mac.mtx", FILE.replace("\n", "\r").encode()),
        ("bom.mtx", FILE.encode("utf-8-sig")),
        ("latin.mtx", FILE.replace("a comment", "Müller").encode("latin-1")),
        ("unfinished.mtx", FILE.replace("1.5", "+1.5").rstrip().encode() + b" "),
        ("a.mtx.gz", gzip.compress(FILE.encode(), mtime=0)),
    ],
)
def test_read_matrix(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    same(ex.read_matrix(tmp_path / name).to_dense(), [[1.5, -3], [-3, 0]])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "No such file"),
        ("", "banner|Matrix Market"),
        (FILE.replace("2 1 -3", "9 1 -3"), "Line 5"),
        (FILE[:-7], "calls for 2 lines of entries, but the file has 1"),
        (FILE.replace("1.5", "1,5"), "Line 4 is '1 1 1,5'"),
        (FILE.replace("1.5", "1.5D+03"), "Line 4"),
        (FILE.replace("1.5", "1.5 2"), "Line 4"),
        (FILE.replace("real", "integer"), "Line 4.*whole number"),
        (FILE.replace("real", "pattern"), "Line 4.*no value"),
        (FILE.replace("real", "complex"), "complex values"),
        (FILE.replace("2 2 2", "2 3 2"), "not square"),
        (FILE.rstrip() + "\0", "Line 5"),
        (FILE.replace("2 2 2", "2 2 99999999999"), "but the file has 2"),
        (FILE.replace("2 2 2", "-2 -2 2"), "Line 3.*the sizes"),
        (FILE.split("2 2 2")[0], "ends before"),
        (FILE.replace("symmetric", "diagonal"), "declares a diagonal matrix"),
        (FILE.replace("1 1 1.5", "1 2 -3"), "Lines 4 and 5 give both"),
        (FILE.replace("symmetric", "skew-symmetric"), "Line 4 puts a value on the diagonal"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, words):
    if content is not None:
        (tmp_path / "bad.mtx").write_text(content)
    with pytest.raises(ex.ExplorerError, match=f"bad.mtx.*({words})"):
        ex.read_matrix(tmp_path / "bad.mtx")


def array_file(path, symmetry, sizes, count):
    values = "".join(f"{n + 1}\n" for n in range(count))
    path.write_text(f"%%MatrixMarket matrix array real {symmetry}\n{sizes}\n{values}")
    return path


@pytest.mark.parametrize(
    ("symmetry", "sizes", "count", "matrix"),
    [
        ("general", "2 3", 6, [[1.0, 3, 5], [2, 4, 6]]),
        ("symmetric", "2 2", 3, [[1.0, 2], [2, 3]]),
        ("hermitian", "2 2", 3, [[1.0, 2], [2, 3]]),
        ("skew-symmetric", "3 3", 3, [[0.0, -1, -2], [1, 0, -3], [2, 3, 0]]),
    ],
)
def test_an_array_file_has_just_the_values_it_should(tmp_path, symmetry, sizes, count, matrix):
    same(ex.read_matrix(array_file(tmp_path / "a.mtx", symmetry, sizes, count)).to_dense(), matrix)
    for wrong in (0, count - 1, count + 1):
        with pytest.raises(ex.ShapeError, match=f"calls for {count} lines.* has {wrong}"):
            ex.read_matrix(array_file(tmp_path / "a.mtx", symmetry, sizes, wrong))


def test_an_array_file_may_have_no_values(tmp_path):
    cases = [("general", "0 2"), ("general", "2 0"), ("general", "0 0"), ("skew-symmetric", "1 1")]
    files = [array_file(tmp_path / f"{n}.mtx", *case, 0) for n, case in enumerate(cases)]
    code = "import explorer, sys; print([explorer.read_matrix(x).shape for x in sys.argv[1:]])"
    printed = subprocess.check_output([sys.executable, "-c", code, *files], text=True, timeout=120)
    assert printed.strip() == "[(0, 2), (2, 0), (0, 0), (1, 1)]"
