"""LeRobotDataset v3.0 on disk, written without LeRobot. Each episode has files of its own."""

import contextlib
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from capd.capabilities.robot.spaces import FRAME_PREFIX, Box, RobotSpec
from capd.core import errors
from capd.evals.robot import mp4
from capd.evals.robot.replay import Moment

_FILES_IN_A_CHUNK = 1000
_DATA = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_VIDEO = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
_KEYFRAME_EVERY = 2  # training reads frames in any order
_QUANTILES = (1, 10, 50, 90, 99)
_SCALARS = {
    "next.reward": "float32",
    "next.done": "bool",
    "timestamp": "float32",
    "frame_index": "int64",
    "episode_index": "int64",
    "index": "int64",
    "task_index": "int64",
}
# LeRobot reads the tasks with pandas, and looks each up by the frame's index.
_TASKS_AS_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {
            "name": name,
            "field_name": name,
            "pandas_type": kind,
            "numpy_type": dtype,
            "metadata": None,
        }
        for name, kind, dtype in [("task_index", "int64", "int64"), ("task", "unicode", "object")]
    ],
}


class Writer:
    """Its methods block."""

    def __init__(self, root: Path, spec: RobotSpec, cameras: list[str]) -> None:
        self._root = root
        self.spec = spec
        rate = spec.control_hz or 1
        self._fps = int(rate) if rate == int(rate) else rate
        self._videos = {f"observation.images.{name}": FRAME_PREFIX + name for name in cameras}
        self._vectors = _vectors(spec)
        self._tasks: dict[str, int] = {}
        self._rows: list[dict[str, Any]] = []
        self._columns: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._shades = {key: np.zeros((3, 256), np.int64) for key in self._videos}
        self._frames = 0

    @property
    def episodes(self) -> int:
        return len(self._rows)

    @contextlib.contextmanager
    def episode(self, task: str) -> Iterator[Callable[[Moment], None]]:
        """Gives the function that adds a step. An episode that has none is left out."""
        chunk, file = divmod(self.episodes, _FILES_IN_A_CHUNK)
        place = {"chunk_index": chunk, "file_index": file}
        columns: dict[str, list[Any]] = defaultdict(list)
        shades = {key: np.zeros((3, 256), np.int64) for key in self._videos}
        films: dict[str, mp4.Mp4] = {}
        with contextlib.ExitStack() as open_films:

            def add(moment: Moment) -> None:
                columns["action"].append(np.ravel(moment.action))
                columns["next.reward"].append([moment.reward])
                for key, parts in self._vectors.items():
                    columns[key].append(np.hstack([np.ravel(moment.observation[p]) for p in parts]))
                for key, part in self._videos.items():
                    if key not in films:
                        path = self._root / _VIDEO.format(video_key=key, **place)
                        films[key] = mp4.Mp4(path, self._fps, _KEYFRAME_EVERY)
                        open_films.callback(films[key].close)
                    films[key].add(moment.observation[part])
                    sample = moment.observation[part][::4, ::4].reshape(-1, 3).T
                    shades[key] += [np.bincount(channel, minlength=256) for channel in sample]

            yield add
        if columns:
            self._save(task, place, columns, shades)

    def finish(self) -> None:
        self._parquet("meta/episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(self._rows))
        tasks = pa.table({"task_index": list(self._tasks.values()), "task": list(self._tasks)})
        tasks = tasks.replace_schema_metadata({"pandas": json.dumps(_TASKS_AS_INDEX)})
        self._parquet("meta/tasks.parquet", tasks)
        columns = {key: np.concatenate(parts) for key, parts in self._columns.items()}
        info = {
            "codebase_version": "v3.0",
            "robot_type": self.spec.name,
            "fps": self._fps,
            "total_episodes": self.episodes,
            "total_frames": self._frames,
            "total_tasks": len(self._tasks),
            "chunks_size": _FILES_IN_A_CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "splits": {"train": f"0:{self.episodes}"},
            "data_path": _DATA,
            "video_path": _VIDEO if self._videos else None,
            "features": self._features(),
        }
        for name, content in ("info", info), ("stats", _statistics(columns, self._shades)):
            (self._root / "meta" / f"{name}.json").write_text(json.dumps(content, indent=2))

    def _save(
        self,
        task: str,
        place: dict[str, int],
        steps: dict[str, list[Any]],
        shades: dict[str, NDArray[Any]],
    ) -> None:
        length = len(steps["action"])
        count = np.arange(length)[:, np.newaxis]
        given = {
            **steps,
            "next.done": count == length - 1,
            "timestamp": count / self._fps,
            "frame_index": count,
            "episode_index": np.full_like(count, self.episodes),
            "index": self._frames + count,
            "task_index": np.full_like(count, self._tasks.setdefault(task, len(self._tasks))),
        }
        columns = {key: np.array(rows, _SCALARS.get(key, "float32")) for key, rows in given.items()}
        self._parquet(_DATA.format(**place), pa.table({k: _arrow(v) for k, v in columns.items()}))
        row = {
            "episode_index": self.episodes,
            "tasks": [task],
            "length": length,
            "dataset_from_index": self._frames,
            "dataset_to_index": self._frames + length,
        }
        row |= {f"data/{name}": value for name, value in place.items()}
        row |= {f"meta/episodes/{name}": 0 for name in place}
        span = {**place, "from_timestamp": 0.0, "to_timestamp": length / self._fps}
        row |= {f"videos/{key}/{name}": span[name] for key in self._videos for name in span}
        for key, statistics in _statistics(columns, shades).items():
            row |= {f"stats/{key}/{name}": value for name, value in statistics.items()}
        self._rows.append(row)
        self._frames += length
        for key, values in columns.items():
            self._columns[key].append(values)
        for key, counts in shades.items():
            self._shades[key] += counts

    def _features(self) -> dict[str, Any]:
        parts = cast(Mapping[str, Box], self.spec.observation)  # those that are written
        vectors = {"action": [cast(Box, self.spec.action)]}
        vectors |= {key: [parts[part] for part in chosen] for key, chosen in self._vectors.items()}
        features: dict[str, Any] = {}
        for key, boxes in vectors.items():
            size = sum(math.prod(box.shape) for box in boxes)
            names = [name for box in boxes for name in box.names]
            named = names if len(set(names)) == size else None
            features[key] = {"dtype": "float32", "shape": [size], "names": named}
        for key, part in self._videos.items():
            height, width, channels = parts[part].shape
            video = {"height": height, "width": width, "channels": channels, "fps": self._fps}
            video_info = {**video, "codec": "h264", "pix_fmt": mp4.pixel_format(height, width)}
            features[key] = {
                "dtype": "video",
                "shape": [height, width, channels],
                "names": ["height", "width", "channels"],
                "info": {f"video.{name}": value for name, value in video_info.items()}
                | {"has_audio": False, "is_depth_map": False},
            }
        scalars = {key: {"dtype": t, "shape": [1], "names": None} for key, t in _SCALARS.items()}
        return features | scalars

    def _parquet(self, name: str, table: Any) -> None:
        (self._root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, self._root / name)


def _vectors(spec: RobotSpec) -> dict[str, list[str]]:
    """The parts in each column. They are those that a served LeRobot policy gets by default."""
    if not isinstance(spec.action, Box):
        raise errors.Unsupported(f"A LeRobot action is an array, and this one is {spec.action}.")
    parts = [
        part
        for part, space in spec.observation.items()
        if isinstance(space, Box) and len(space.shape) < 2
    ]
    if "joints" in parts:
        return {"observation.state": ["joints"]}
    return {"observation.state": parts} if parts else {}


def _arrow(column: NDArray[Any]) -> Any:
    flat, width = pa.array(column.ravel()), column.shape[1]
    return flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)


def _statistics(
    columns: dict[str, NDArray[Any]], shades: dict[str, NDArray[Any]]
) -> dict[str, dict[str, Any]]:
    """What LeRobot normalises by. An image's are for each channel, from 0 to 1."""
    count = {"count": [len(columns["index"])]}
    found = {}
    for key, column in columns.items():
        values = column.astype(np.float64)
        each = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
        each |= {f"q{q:02d}": np.percentile(values, q, axis=0) for q in _QUANTILES}
        found[key] = {name: value.tolist() for name, value in each.items()} | count
    levels = np.arange(256) / 255
    for key, counts in shades.items():
        shares = counts / counts.sum(axis=1, keepdims=True)
        mean, used = shares @ levels, counts > 0
        each = {
            "min": levels[used.argmax(axis=1)],
            "max": levels[255 - used[:, ::-1].argmax(axis=1)],
            "mean": mean,
            "std": np.sqrt((shares * (levels - mean[:, np.newaxis]) ** 2).sum(axis=1)),
        }
        below = shares.cumsum(axis=1)
        each |= {f"q{q:02d}": levels[(below >= q / 100).argmax(axis=1)] for q in _QUANTILES}
        found[key] = {name: value.reshape(3, 1, 1).tolist() for name, value in each.items()} | count
    return found
