"""A run's TensorBoard events."""

import io
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from mfrl.core.settings import flatten

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Dashboard:
    """Writes in the calling thread: `SummaryWriter`'s own thread dies with a traceback on a full disk."""

    def __init__(self, directory: Path, resume_step: int | None = None) -> None:
        """With `resume_step`, TensorBoard drops what an earlier process logged from that step on."""
        self._records = RecordWriter((directory / f"events.out.tfevents.{time.time_ns()}").open("wb", buffering=0))
        self._write(file_version="brain.Event:2")
        self._write(step=resume_step or 0, session_log=SessionLog(status=SessionLog.START))

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        entries = [Summary.Value(tag=tag, simple_value=float(value)) for tag, value in values.items()]
        self._write(step=step, summary=Summary(value=entries))

    def picture(self, tag: str, encoded: bytes, step: int) -> None:
        """Show a PNG, or a GIF, which plays."""
        width, height = Image.open(io.BytesIO(encoded)).size
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=encoded)
        self._write(step=step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def figure(self, tag: str, figure: "Figure", step: int) -> None:
        png = io.BytesIO()
        figure.savefig(png, format="png")
        self.picture(tag, png.getvalue(), step)

    def config(self, config: Mapping[str, Any], step: int = 0) -> None:
        # Indented, it is a Markdown code block, and the user's text stays text.
        lines = yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True).splitlines()
        self._write(step=step, summary=summary.text("config", "\n".join(f"    {line}" for line in lines)))

    def hyperparameters(self, config: Mapping[str, Any], step: int = 0) -> None:
        """Fill the HParams tab, which shows `config` beside the last value of each scalar."""
        plain = {key: each if isinstance(each, int | float) else str(each) for key, each in flatten(config).items()}
        # Given a list of columns, TensorBoard takes the first run's for all. Given none, it gathers every run's.
        _, start, _ = summary.hparams(plain, {})
        self._write(step=step, summary=start)

    def close(self) -> None:
        self._records.close()

    def _write(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
