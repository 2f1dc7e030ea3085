"""Inputs and labels in each format that users have."""

import gzip
import tracemalloc
from pathlib import Path

import nir
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.network import Input
from support import SHARED_DATA, needs_data, one_layer, random_spikes

TABLE = [[0, 0.5, 1], [2.25, -1, 0]]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(text):
    Path("x.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return "x.csv"


@pytest.mark.parametrize(
    "text",
    [
        "0,0.5,1\n2.25,-1,0",
        "\ufeff0,0.5,1\r\n2.25,-1,0\r\n\r\n",
        "a;b;c\n0;0,5;1\n2,25;-1;0\n",
        '"0","0,5","1"\n"2,25","-1","0"\n',
        "Run 3, left hand\n\nA\tB\tC\n0\t0.5\tTRUE\n\t\t\n2.25\t\u22121\tfalse\n",
        "# a comment\n 0.0e0  5e-1  1\n2.25 -1 0\n",
        "sep=;\n0;.5;1;;\n2.25; -1; 0;;\n",
        ",0,1,2\n0,0,0.5,1\n1,2.25,-1,0\n",
    ],
)
def test_a_table_as_people_save_it(text):
    assert nc.data.read_array(table(text)).tolist() == TABLE
    assert nc.data.read_input("x.csv").shape == (2, 1, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n4,5\n", "line 2 has 2 values; the first row has 3"),
        ("1,2,3\n4,,6\n", "line 2, column 2: '' is not a number"),
        ("1,x,3\n4,5,6\n", "line 1, column 2: 'x' is not a number"),
        (",2,3\n4,5,6\n", "line 1, column 1: '' is not a number"),
        ("1;1,234\n", "'1,234' could be a fraction or thousands"),
        ("1;1.234\n", "'1.234' could be a fraction or thousands"),
        ("0,5;1.234\n", "'1.234' could be a fraction or thousands"),
        ("left,right\n", "no row of numbers"),
        ("1;1.234,5\n", "'1.234,5' is not a number"),
        ("value\n0,5\n1,5\n", "one name above two columns"),
        ("0,1,2\n1,1,0\n", "could be data or the columns' numbers"),
        ("#DIV/0!,2\n3,4\n", "line 1, column 1: '#DIV/0!' is not a number"),
        ("1,2\n#N/A,4\n", "line 2, column 1: '#N/A' is not a number"),
        ("value\nn/a\n1\n", "line 2, column 1: 'n/a' is not a number"),
        ("value\nabout 3\n1\n", "line 2, column 1: 'about' is not a number"),
        ("1\n\n2\n", "line 2 is empty"),
        ("1,nan\n", "line 1 holds NaN"),
        ("\n", "no row of numbers"),
        ("1,2".encode("utf-16"), "not a CSV file in UTF-8"),
    ],
)
def test_a_doubtful_table_names_the_cause(text, message):
    with pytest.raises(nc.NeurocompError, match=message):
        nc.data.read_array(table(text))


@pytest.mark.parametrize(
    "text",
    [
        "3\n0\n1",
        "3,0,1",
        "File; Label\na.png;3\nb.png;0\nc.png;1;checked",
        "file,label\n\na.png,3\n,\nb.png,0\n \nc.png,1",
    ],
)
def test_labels_in_a_table(text):
    assert nc.data.read_labels(table(text)).tolist() == [3, 0, 1]


def test_one_hot_labels_in_a_table():
    assert nc.data.read_labels(table("cat,dog\n0,1\n1,0")).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\na.png,\nb.png,0", "line 2, .* '' is not a number"),
        ("label\nabout 3\n0", "line 2, .* 'about' is not a number"),
        ("file,label\na.png,3\nb.png,1\nTotal,4", "line 4 is a row of totals"),
        ("label\n3\n\n0", "line 3 is empty"),
    ],
)
def test_no_label_is_dropped_or_added(text, message):
    with pytest.raises(nc.NeurocompError, match=message):
        nc.data.read_labels(table(text))


def test_arrays_by_name():
    np.savez("set.npz", x=np.ones((2, 1, 3)), y=[4], other=np.zeros((2, 1, 3)))
    assert nc.data.read_labels("set.npz:y").tolist() == [4]
    assert list(nc.data.read_input("set.npz", [Input("other", (3,)), Input("x", (3,))])) == [
        "other",
        "x",
    ]
    with pytest.raises(nc.NeurocompError, match="holds x, y, other. Name one, as in set.npz:NAME"):
        nc.data.read_input("set.npz", [Input("input", (3,))])


@pytest.mark.parametrize("name", ["images-idx3-ubyte", "images.idx3-ubyte.gz"])
def test_idx_images_become_values_from_0_to_1(name):
    data = bytes([0, 0, 8, 3]) + np.array([2, 1, 2], ">u4").tobytes() + bytes([0, 255, 51, 102])
    pack = gzip.compress if name.endswith("gz") else bytes
    Path(name).write_bytes(pack(data))
    x = nc.data.read_input(name, encode="repeat", steps=3)
    assert np.allclose(x, [[[[0, 1]], [[0.2, 0.4]]]] * 3)
    with pytest.raises(nc.NeurocompError, match="needs --encode"):
        nc.data.read_input(name)
    Path(name).write_bytes(pack(data[:-1]))
    with pytest.raises(nc.NeurocompError, match="declares 4 bytes"):
        nc.data.read_array(name)


@needs_data
def test_mnist():
    assert nc.data.read_labels(SHARED_DATA / "mnist/t10k-labels-idx1-ubyte.gz")[:5].tolist() == [
        7,
        2,
        1,
        0,
        4,
    ]
    x = nc.data.read_input(SHARED_DATA / "mnist/t10k-images-idx3-ubyte.gz", encode="rate", steps=9)
    assert x.shape == (9, 10_000, 28, 28)


def recording(rows, fields="x y t p"):
    return np.array(rows, [(name, np.int64) for name in fields.split()])


EVENTS = recording([(2, 0, 500, 1), (2, 0, 599, 1), (0, 1, 600, 0), (1, 1, 810, 0)])
COUNTS = {(0, 0, 1, 0, 2): 2, (1, 0, 0, 1, 0): 1}


def cells(x):
    x = np.asarray(x)
    return {tuple(place.tolist()): x[tuple(place)] for place in np.argwhere(x)}


def test_events_are_counted_in_whole_windows_from_the_first():
    x = nc.data.from_events(EVENTS, (2, 2, 3), 100)
    assert (x.shape, cells(x)) == ((3, 1, 2, 2, 3), COUNTS)
    assert cells(nc.data.from_events(EVENTS, (2, 2, 3), 100, steps=5)) == COUNTS | {
        (3, 0, 0, 1, 1): 1
    }
    assert nc.data.from_events([EVENTS[:0], EVENTS[:3], EVENTS], (2, 2, 3), 100).shape[:2] == (3, 3)
    sound = recording([(0, 5, 1)] * 300 + [(10, 0, 1)], "t x p")
    assert cells(nc.data.from_events(sound, (7,), 10)) == {(0, 0, 5): 300}


def test_events_in_lists_and_narrow_types():
    events = {"t": np.int8([-100, 20, 120]), "x": [0, 1, 0]}
    assert cells(nc.data.from_events(events, (2,), 100)) == {(0, 0, 0): 1, (1, 0, 1): 1}
    for x, message in ((["0", "1", "0"], "must hold real numbers"), (0, "more or fewer x")):
        with pytest.raises(nc.NeurocompError, match=message):
            nc.data.from_events(events | {"x": x}, (2,), 100)


def test_events_in_each_kind_of_file():
    np.save("a.npy", EVENTS)
    np.savez("b.npz", **{name: EVENTS[name] for name in "txy"}, p=2 * EVENTS["p"] - 1)
    np.savetxt("c.csv", EVENTS, "%d", ",", header="X, Y, Timestamp, Polarity")
    for name in ("a.npy", "b.npz", "c.csv"):
        assert cells(nc.data.read_input(name, [Input("input", (2, 2, 3))], window=100)) == COUNTS
    with pytest.raises(nc.NeurocompError, match="a.npy: events need window="):
        nc.data.read_input("a.npy", sensor=(2, 2, 3))
    with pytest.raises(nc.NeurocompError, match="x = 2, outside a sensor"):
        nc.data.read_input("a.npy", sensor=(2, 3, 2), window=100)
    with pytest.raises(nc.NeurocompError, match="p, y, x do not fit a sensor of shape"):
        nc.data.read_input("a.npy", [Input("input", (12,))], window=100)


def test_a_folder_of_nmnist_recordings():
    for label in (3, 7):
        Path(f"set/{label}").mkdir(parents=True)
        events = [label, 1, 128, 0, 0], [0, 240, 0, 0, 0], [2, 33, 0, 0, 9], [0, 0, 1, 0, 0]
        Path(f"set/{label}/a.bin").write_bytes(bytes(np.uint8(events)))
    expected = [(0, 0, 1, 1, 3), (0, 1, 1, 1, 7), (8, 0, 0, 33, 2), (8, 1, 0, 33, 2)]
    assert list(cells(nc.data.read_input("set", window=1000))) == expected
    assert nc.data.read_labels("set").tolist() == [3, 7]
    Path("set/3/a.bin").write_bytes(bytes(7))
    with pytest.raises(nc.NeurocompError, match="a.bin: has 7 bytes"):
        nc.data.read_input("set", window=1000)


@pytest.mark.parametrize("dt", [1e-4, 0.1, 1.0])
@pytest.mark.parametrize("kind", ["grid", "events", "float32", "valued"])
def test_nirs_recorded_activity_loses_no_spike(kind, dt):
    x = random_spikes(0, 1000, 2, 3)
    data = nir.TimeGriddedData(x.swapaxes(0, 1) > 0, dt)
    data = data if kind == "grid" else data.to_event(1000)
    if kind == "float32":
        data.time = data.time.astype(np.float32)
    if kind == "valued":
        data = nir.ValuedEventData(data.idx, data.time, 3, data.t_max, np.full(data.shape, 0.5))
    nodes = {name: nir.NIRNodeData({"spikes": data}) for name in ("input", "lif")}
    nir.write_data("activity.h5", nir.NIRGraphData(nodes))
    read = nc.data.read_input("activity.h5", [Input("input", (3,))], window=dt)
    assert np.array_equal(read["input"], x * (0.5 if kind == "valued" else 1))
    if kind == "grid":
        with pytest.raises(nc.NeurocompError, match="recorded in 1000 steps, not 10"):
            nc.data.read_input("activity.h5:input", steps=10)


def test_an_hour_of_events_never_becomes_a_dense_array():
    rng, events = np.random.default_rng(0), np.zeros(200_000, EVENTS.dtype)
    for name, limit in (("x", 16), ("y", 16), ("p", 2)):
        events[name] = rng.integers(0, limit, len(events))
    events["t"] = 18_000 * np.arange(len(events))
    network = one_layer(np.full((1, 512), 2.0), beta=0.0).network()
    nc.run(network, nc.data.from_events(events[:9], (2, 16, 16), 1000))  # compiles the kernels
    tracemalloc.start()
    x = nc.data.from_events(events, (2, 16, 16), 1000, steps=3_600_000)
    output = nc.run(network, x).output
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(np.flatnonzero(output), 18 * np.arange(len(events)))
    assert peak < x.size / 30
