"""From a text's tokens to training examples. A token is one byte of the text."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor


def get_batch(tokens: Tensor, batch_size: int, length: int) -> tuple[Tensor, Tensor]:
    """Random windows of `tokens` (N,): the inputs and the targets, each (batch_size, length).

    A row that starts at s has the inputs tokens[s : s + length]. Its targets are the tokens that
    follow them: tokens[s + 1 : s + length + 1]. N is at least length + 1.

    - Every start at which both fit is equally likely, the first and the last included.
    - Each row's start is drawn by itself, anew in every call. So rows may overlap or repeat.
    - `tokens` has any integer dtype, and is left unchanged. The results are int64, on its device.
    - Use any random generator, but do not seed it with a constant in each call.

    Example: with tokens [5, 6, 7, 8] and length 2, a row has the inputs [5, 6] and the targets
    [6, 7], or else [6, 7] and [7, 8], each with probability 1/2.
    """
    # BEGIN SOLUTION
    starts = torch.randint(len(tokens) - length, (batch_size, 1), device=tokens.device)
    positions = starts + torch.arange(length, device=tokens.device)
    return tokens[positions].long(), tokens[positions + 1].long()
    # END SOLUTION


def stream_windows(path: Path, length: int) -> Iterator[tuple[bytes, bytes]]:
    """Bonus: an iterator over the (inputs, targets) of a file that may be too large for memory.

    Window i starts at s = i · length. Its inputs are the file's bytes [s : s + length] and its
    targets are [s + 1 : s + length + 1], both as `bytes`. So no byte is a target twice. The
    iterator ends at the first window that does not fit: it never gives a short one.

    The file may be empty, and need not be text. `length` is from 1 to 4,096. However large the
    file is, and however far it is read, allocate under 2 MB at a time.

    Example: the file b"abcdef" and length 2 give (b"ab", b"bc"), then (b"cd", b"de").
    """
    # BEGIN SOLUTION
    with path.open("rb") as file:
        window = file.read(length + 1)
        while len(window) > length:
            yield window[:-1], window[1:]
            # This window's last target is the next one's first input.
            window = window[-1:] + file.read(length)
    # END SOLUTION
