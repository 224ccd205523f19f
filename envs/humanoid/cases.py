"""What an evaluation of the humanoid plays."""

from collections.abc import Sequence

from simgym.batched.cases import Case

from .motions.clip import Clip


def cases_of(clips: Sequence[Clip]) -> list[Case]:
    """Each clip from its first frame."""
    return [
        Case(
            clip.name,
            {"clip": index, "frame": 0},
            content=clip.content,
            shares_batch=True,
            steps=len(clip.qpos) - 1,
        )
        for index, clip in enumerate(clips)
    ]
