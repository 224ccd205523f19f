"""Ways to damage a file: its bytes, its words, and the values of its structure."""

import io
import json
import pickle
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

WORDS = [b"", b"0", b"-1", b"nan", b"inf", b"1e308", b"1e-320", b"9" * 30, b"1e6", b"1e-6", b"null"]
WORDS += [
    b"{",
    b"}",
    b"[]",
    b'"',
    b"\0",
    b"\xff\xfe",
    b"\n",
    b"*a",
    b"\xc2\xb2",
    b"1_0",
    b"x" * 300,
]
VALUES = [None, True, 0, -1, 0.5, 10**30, 1e308, 1e-320, float("nan"), float("inf"), "", "x", "\0"]
VALUES += [[], [[]], [None], [0, 0, 0], {}, {"x": 1}, {1: 2}, "x" * 5000, "../..", "{0}", "%s"]


def damage_bytes(data, random):
    start = random.randrange(len(data) + 1)
    end = start + random.choice([1, 2, 8, 64, 1000])
    middles = b"", data[start:end] * 2, random.randbytes(end - start), b"\xff" * 4, bytes(4)
    cut = random.random() < 0.15
    return data[:start] + (b"" if cut else random.choice(middles) + data[end:])


def damage_word(data, random):
    """Headers are short and decide much, so early words are taken more often."""
    if not (words := list(re.finditer(rb"[\w.+-]+", data))):
        return data
    word = words[int(random.random() ** 3 * len(words))]
    new = random.choice([*WORDS, *(random.choice(words)[0] for _ in range(8))])
    return data[: word.start()] + new + data[word.end() :]


def damage_tree(tree, random):
    if isinstance(tree, np.ndarray):
        return damage_array(tree, random)
    if not (isinstance(tree, dict | list) and tree) or random.random() < 0.12:
        return random.choice(VALUES)
    tree = tree.copy()
    key = random.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    if random.random() < 0.15:
        del tree[key]
    else:
        tree[key] = damage_tree(tree[key], random)
    return tree


def damage_array(array, random):
    if array.dtype.kind == "f" and array.size and random.random() < 0.4:
        array = array.copy()
        array.flat[random.randrange(array.size)] = random.choice([np.nan, np.inf, 1e30, 0, 3e4])
        return array
    rows = np.atleast_1d(array)
    shaped = [rows[:0], rows[:1], rows[1:], rows.T, rows[None], rows[..., 1:], rows.ravel()]
    typed = [
        np.zeros(rows.shape, kind) for kind in (float, int, bool, complex, "U1", "S1", "M8[s]")
    ]
    return random.choice([*shaped, *typed, np.array(0), np.array("x"), np.array(-1.0)])


def _archive(data, random):
    arrays, file = damage_tree(dict(np.load(io.BytesIO(data))), random), io.BytesIO()
    np.savez(file, **{str(k): v for k, v in arrays.items()} if isinstance(arrays, dict) else {})
    return file.getvalue()


def _array(data, random):
    content, file = np.load(io.BytesIO(data), allow_pickle=True), io.BytesIO()
    np.save(file, np.array(damage_tree(content[()], random)))
    return file.getvalue()


def _table(data, random):
    table, file = pq.read_table(io.BytesIO(data)), io.BytesIO()
    index = random.randrange(table.num_columns)
    values = table[index].to_pylist()
    values[random.randrange(len(values))] = new = damage_tree(values[0], random)
    try:
        column = pa.array(random.choice([values, [new] * len(values)]))
        pq.write_table(table.set_column(index, table.column_names[index], column), file)
    except (pa.ArrowException, OverflowError):
        pq.write_table(table.remove_column(index), file := io.BytesIO())
    return file.getvalue()


STRUCTURED = {
    ".json": lambda data, random: json.dumps(damage_tree(json.loads(data), random)).encode(),
    ".yaml": lambda data, random: yaml.dump(damage_tree(yaml.safe_load(data), random)).encode(),
    ".pkl": lambda data, random: pickle.dumps(damage_tree(pickle.loads(data), random)),
    ".npy": _array,
    ".npz": _archive,
    ".parquet": _table,
}


def damage(data, suffix, random):
    if suffix in STRUCTURED and random.random() < 0.6:
        return STRUCTURED[suffix](data, random)
    for _ in range(random.choice([1, 1, 1, 3])):
        data = random.choice([damage_bytes, damage_word, damage_word])(data, random)
    return data
