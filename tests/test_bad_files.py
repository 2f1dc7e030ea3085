"""Files that are edited or declare too much, and writes that fail."""

import errno
import io
import json
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import h5py
import numpy as np
import psutil
import pytest

import neurocomp as nc
import targets
from edits import Choices
from neurocomp.data.files import write_arrays
from neurocomp.profile import load_profile
from support import IS_THOROUGH

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return {path.name: path for path in targets.write_samples(tmp_path_factory.mktemp("samples"))}


@contextmanager
def limited(kind, size):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


def assert_refused_at_once(read, path, message):
    """With 2 GiB more than the tests have taken so far."""
    start = time.process_time()
    with (
        limited(resource.RLIMIT_AS, psutil.Process().memory_info().vms + (2 << 30)),
        pytest.raises(nc.NeurocompError, match=message),
    ):
        read(path)
    assert time.process_time() - start < 1


def edited(source, folder, change):
    """`change` gets the document, and the other members by name."""
    with ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = next(iter(members))
    change(document := json.loads(members.pop(name)), members)
    with ZipFile(folder / source.name, "w") as archive:
        for key, data in ({name: json.dumps(document)} | members).items():
            archive.writestr(key, data)
    return folder / source.name


def npy(shape, values=b"", dtype="<i4"):
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue() + values


def test_an_edited_file_is_refused_or_runs(samples, tmp_path):
    for name, sample in samples.items():
        rng, endings = random.Random(name), Counter()
        targets.use(sample)
        with targets.known_kernels_only():
            for _ in range((24 if "program" in name else 8) * (20 if IS_THOROUGH else 1)):
                endings[targets.trial(sample, tmp_path, Choices(rng.randbytes(48)))] += 1
        assert endings["refused"] and (endings["ran"] or "program" not in name), name


def widen(document, _members):
    """The convolution gets a huge input, and strides over nearly all of it."""
    network = document["network"]
    network["inputs"][0]["shape"] = [2, 12_000, 12_000]
    network["connections"][0]["wiring"]["windows"].update(input=[12_000] * 2, stride=[4000] * 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda d, _: d["network"]["connections"][0]["wiring"]["windows"].update(
                stride=[10**7, 1]
            ),
            "would need .* GiB",
        ),
        (widen, "input: its 288,000,000 values would need 17.2 GiB"),
        (
            lambda d, _: d["network"]["connections"][0]["wiring"]["windows"].update(
                padding=[30_000] * 2
            ),
            "would need .* GiB",
        ),
        (lambda _, m: m.update({"array0.npy": npy((10**9,))}), "4,000,000,000 bytes, but holds 0"),
        (lambda _, m: m.update({"array0.npy": npy((1,), bytes(8), "O")}), "Python objects"),
        (lambda _, m: m.update({"program.json": "[" * 10**6}), "nested too deeply"),
        (lambda d, _: d["layers"][0].update(places=3), "structure"),
        (lambda d, _: d["layers"][0].update(places=5), "cannot compete at 5 places"),
        (lambda d, _: d["layers"][0].update(lag=10**12), "lag further"),
        (lambda d, _: d["network"]["connections"][1].update(receptor=2), "ends on no receptor"),
        (lambda d, _: d["network"]["connections"][1].update(receptor=0), "has no connection"),
        (lambda d, _: d["layers"][0]["neuron"].update(receptors=[]), "declare each"),
        (lambda d, _: d.update(version="4"), "must be a whole number from 1, not '4'"),
    ],
)
def test_a_program_that_declares_what_cannot_be(samples, tmp_path, change, message):
    assert_refused_at_once(nc.load, edited(samples["program.ncp"], tmp_path, change), message)


def test_arrays_in_the_other_byte_order_give_the_same_result(samples, tmp_path):
    def swap(_document, members):
        for name, data in members.items():
            array = np.load(io.BytesIO(data))
            array = array.astype(array.dtype.newbyteorder(">"))
            members[name] = npy(array.shape, array.tobytes(), array.dtype.str)

    x = np.random.default_rng(0).random((20, 2, 24)) < 0.5
    paths = samples["program.ncp"], edited(samples["program.ncp"], tmp_path, swap)
    np.testing.assert_equal(*(nc.run(nc.load(p), x, record="maps").voltages for p in paths))


def test_a_checkpoints_state_is_verified(samples, tmp_path):
    def overflow(document, members):
        values = np.full((1, 3), 2**31 - 1, "<i4")
        members[document["state"]["last"]["v"] + ".npy"] = npy(values.shape, values.tobytes())

    def crowd(document, members):
        document["batch"] = 10**9
        for name in ("maps", "last"):
            members[document["state"][name]["input"] + ".npy"] = npy((10**9, 0))

    for change, message in {overflow: "last: its v is outside", crowd: "not that of"}.items():
        path = edited(samples["program.checkpoint"], tmp_path, change)
        assert_refused_at_once(nc.Runner.load, path, message)


def test_data_files_that_declare_huge_arrays(samples, tmp_path):
    (tmp_path / "a.npy").write_bytes(npy((10**9,)))
    (tmp_path / "a.idx").write_bytes(bytes([0, 0, 8, 1, 255, 255, 255, 255]))
    with ZipFile(tmp_path / "header.npz", "w") as archive:
        archive.writestr("x.npy", npy((10**9,)))
    with ZipFile(tmp_path / "member.npz", "w", ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", npy((10**9,)))
        archive.getinfo("x.npy").file_size += 4 * 10**9
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (10**9,), "f4", chunks=(10,))
    for path in tmp_path.iterdir():
        assert_refused_at_once(nc.data.read_array, path, "declares 4,|greater than file size")


@pytest.mark.parametrize(
    "values",
    [
        {"input/shape": [2, 8000, 8000]},
        {"conv/padding": [10_000, 10_000]},
        {"pool/kernel_size": [9000, 9000], "pool/padding": [4500, 4500]},
    ],
)
def test_a_graph_that_declares_huge_layers(tmp_path, values):
    targets.write_foreign_graph(path := tmp_path / "a.nir")
    with h5py.File(path, "r+") as file:
        for name, value in values.items():
            del file[f"node/nodes/{name}"]
            file[f"node/nodes/{name}"] = value
    assert_refused_at_once(lambda path: nc.read_nir(path, 1.0), path, "would need .* GiB")


def test_profiles_in_a_circle_or_nested_without_end(tmp_path):
    for number in range(70):
        (tmp_path / f"{number}.toml").write_text(f'extends = "{number + 1}.toml"')
    assert_refused_at_once(load_profile, tmp_path / "0.toml", "at most 64 profiles")
    for text, message in {
        'extends = "0.toml"': "in a circle",
        "a." * 100_000 + "a = 1": "at most 64 parts",
        "a = " + "[" * 100_000: "nested too deeply",
    }.items():
        (tmp_path / "2.toml").write_text(text)
        assert_refused_at_once(load_profile, tmp_path / "0.toml", message)


@pytest.mark.parametrize("name", ["program.ncp", "program.checkpoint", "a.nir", "a.toml", "a.npz"])
def test_a_write_that_runs_out_of_room_leaves_the_old_file(samples, tmp_path, name):
    program, path = nc.load(samples["program.ncp"]), tmp_path / name
    write = {
        ".ncp": program.save,
        ".checkpoint": nc.Runner(program).save,
        ".nir": program.network.write_nir,
        ".toml": program.profile.write,
        ".npz": lambda path: write_arrays(path, {"x": np.ones(10_000)}),
    }[path.suffix]
    write(path)
    before = path.read_bytes()
    for room in (0, len(before) // 2, len(before) - 1):
        with (
            pytest.raises(nc.NeurocompError, match=f"cannot write .*{name}: File too large"),
            limited(resource.RLIMIT_FSIZE, room),
        ):
            write(path)
        assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_hdf5_never_meets_a_full_disk(network, tmp_path, monkeypatch):
    """It would write on from its destructors, and crash."""
    writes = []

    class Full(io.FileIO):
        def write(self, data):
            writes.append(len(data))
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "open", lambda path, mode: Full(path, mode))
    with pytest.raises(nc.NeurocompError, match="a.nir: No space left"):
        network.write_nir(tmp_path / "a.nir")
    assert len(writes) == 1 and not any(tmp_path.iterdir())


def test_a_path_that_the_system_refuses_is_named(program, tmp_path):
    for use in (program.save, nc.load):
        with pytest.raises(nc.NeurocompError, match="File name too long"):
            use(tmp_path / ("a" * 300))


def test_a_kill_during_a_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.ncp").write_bytes(b"old")
    script = """
import os, sys
from neurocomp.storage import atomic_write
with atomic_write(sys.argv[1]) as file:
    file.write(bytes(10**5))
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == b"old"
