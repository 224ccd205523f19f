"""Small datasets as other programs write them. An action follows from the state, but for the last
value, which never changes. A picture's grey is five times its frame's index."""

import json
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simgym.datasets.columns import to_arrow
from simgym.output.video import write_video

LENGTHS = (30, 24, 3)
SHAPE = (24, 32, 3)
USUAL = {"action": "action", "state": "observation.state"}
USUAL |= {"video": "observation.images.front", "image": "observation.images.wrist"}
OPENPI = {"action": "actions", "state": "state", "video": "image", "image": "wrist_image"}


def episode(index):
    steps = np.arange(LENGTHS[index])
    angles = steps[:, None] / 5 + index / 3 + [0, np.pi / 2]
    pictures = np.broadcast_to(5 * steps[:, None, None, None], (len(steps), *SHAPE)).astype("uint8")
    actions = np.column_stack([40 * np.sin(angles + 0.2), -50 + 0 * steps]).astype("float32")
    return {"action": actions, "state": np.sin(angles), "video": pictures, "image": pictures}


def write_v2(root, version="v2.1", names=USUAL, tasks=("wave",)):
    root, lines = Path(root), {"tasks": [], "episodes": []}
    chunk, stem = "chunk-{episode_chunk:03d}", "episode_{episode_index:06d}"
    paths = {"data_path": f"data/{chunk}/{stem}.parquet"}
    paths["video_path"] = f"videos/{chunk}/{{video_key}}/{stem}.mp4"
    for index, length in enumerate(LENGTHS):
        values, place = episode(index), {"episode_chunk": index // 2, "episode_index": index}
        video = root / paths["video_path"].format(video_key=names["video"], **place)
        write_video(video, values.pop("video"), 30)
        counters = {"frame_index": np.arange(length), "episode_index": [index] * length}
        counters["task_index"] = [task := index % len(tasks)] * length
        (file := root / paths["data_path"].format(**place)).parent.mkdir(
            parents=True, exist_ok=True
        )
        pq.write_table(
            pa.table({names[k]: to_arrow(v) for k, v in values.items()} | counters), file
        )
        lines["episodes"].append({"episode_index": index, "tasks": [tasks[task]], "length": length})
    lines["tasks"] = [{"task_index": index, "task": text} for index, text in enumerate(tasks)]
    features = {name: {"dtype": "int64", "shape": [1]} for name in counters}
    for kind, values in episode(0).items():
        dtype = kind if values.ndim == 4 else "float32"
        features[names[kind]] = {"dtype": dtype, "shape": values.shape[1:]}
    info = {
        "codebase_version": version,
        "fps": 30,
        "chunks_size": 2,
        "total_episodes": len(LENGTHS),
    }
    (root / "meta").mkdir()
    (root / "meta/info.json").write_text(json.dumps(info | paths | {"features": features}))
    for name, rows in lines.items():
        text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        (root / f"meta/{name}.jsonl").write_text(text, "utf-8")
    return root


def write_robomimic(path):
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        arguments = {"env_name": "Lift", "type": 1, "env_kwargs": {"control_freq": 10}}
        data.attrs["env_args"] = json.dumps(arguments)
        for index, name in enumerate(("demo_1", "demo_2", "demo_10")):
            values, demo = episode(index), data.create_group(name)
            demo["actions"], demo["rewards"] = values["action"], np.zeros(LENGTHS[index])
            for group in ("obs", "next_obs"):
                demo[f"{group}/robot0_eef_pos"] = values["state"]
                demo[f"{group}/agentview_depth"] = np.zeros((LENGTHS[index], 84, 84, 1), "float32")
                demo.create_dataset(f"{group}/agentview_image", data=values["image"], compression=1)
        file["mask/train"] = [b"demo_1"]
    return Path(path)
