"""Frames as a GIF or an MP4. Each is written as it comes, so memory does not grow with the film."""

import subprocess
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import BinaryIO

from PIL import GifImagePlugin, Image, ImageChops

LAST_FRAME_SECONDS = 1.5


def write_gif(frames: Iterable[Image.Image], file: Path | BinaryIO, fps: float) -> None:
    if isinstance(file, Path):
        with file.open("wb") as opened:
            return write_gif(frames, opened, fps)
    shown = None
    for frame, following in pairwise(chain((frame.convert("RGB") for frame in frames), [None])):
        assert frame is not None
        changed = (ImageChops.difference(frame, shown).getbbox() or (0, 0, 1, 1)) if shown else (0, 0, *frame.size)
        patch = frame.crop(changed).quantize(255, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
        if not shown:
            file.writelines(GifImagePlugin.getheader(patch.copy(), info={"loop": 0})[0])
        seconds = 1 / fps if following else LAST_FRAME_SECONDS
        chunks = GifImagePlugin.getdata(patch, changed[:2], duration=1000 * seconds, include_color_table=True)
        file.writelines(chunks)
        chunks.clear()  # Pillow keeps the list in a class, which only the garbage collector frees
        shown = frame
    file.write(b";")
    return None


def write_mp4(frames: Iterable[Image.Image], path: Path, fps: float) -> None:
    """Runs FFmpeg itself, because imageio's writer ignores how it ends."""
    import imageio_ffmpeg

    remaining = iter(frames)
    frame = next(remaining)
    source = f"-f rawvideo -pix_fmt rgb24 -s {frame.width}x{frame.height} -r {fps} -i -"
    options = f"-y -xerror -v error {source} -vcodec libx264 -crf 15 -pix_fmt yuv420p".split()
    command = [imageio_ffmpeg.get_ffmpeg_exe(), *options, str(path.resolve())]
    # In a session of its own, a terminal that closes does not end it.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as ffmpeg:
        assert ffmpeg.stdin
        with suppress(BrokenPipeError):
            for frame in chain([frame], remaining):  # noqa: B020 (the last one is needed below)
                ffmpeg.stdin.write(frame.tobytes())
            for _ in range(round(fps * LAST_FRAME_SECONDS)):
                ffmpeg.stdin.write(frame.tobytes())
        complaint = ffmpeg.communicate()[1].decode(errors="replace").strip()
    if ffmpeg.returncode or complaint:
        cause = complaint.splitlines()[0] if complaint else f"signal {-ffmpeg.returncode}; is there room for the file?"
        raise OSError(f"FFmpeg stopped with {cause}")
