"""Frames as a GIF or an MP4."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from PIL import Image

LAST_FRAME_SECONDS = 1.5


def write_gif(frames: Iterable[Image.Image], file: Path | BinaryIO, fps: float) -> None:
    first, *rest = (frame.quantize(255, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE) for frame in frames)
    milliseconds = [1000 / fps] * len(rest) + [1000 * LAST_FRAME_SECONDS]
    first.save(file, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0, optimize=False)


def write_mp4(frames: Iterable[Image.Image], path: Path, fps: float) -> None:
    import imageio_ffmpeg

    remaining = iter(frames)
    frame = next(remaining)
    writer = imageio_ffmpeg.write_frames(
        str(path.resolve()), frame.size, fps=fps, quality=7, macro_block_size=2, ffmpeg_log_level="error"
    )
    writer.send(None)
    writer.send(frame.tobytes())
    for frame in remaining:
        writer.send(frame.tobytes())
    for _ in range(round(fps * LAST_FRAME_SECONDS)):
        writer.send(frame.tobytes())
    writer.close()
