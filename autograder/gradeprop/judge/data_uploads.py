"""Finding the files that exercises ask for beside the code, such as weights or predictions."""

from collections.abc import Mapping
from pathlib import PurePosixPath

from gradeprop.judge.package_files import is_copy_of
from gradeprop.judge.uploads import Listing
from gradeprop.model.report import Failure
from gradeprop.model.solution import Files

_SAVERS = {
    ".safetensors": "safetensors.torch.save_file",
    ".pt": "torch.save(model.state_dict(), ...)",
    ".pth": "torch.save(model.state_dict(), ...)",
    ".npy": "numpy.save",
    ".npz": "numpy.savez",
    ".json": "json.dump",
}


def find_uploads(
    listing: Listing, limits: Mapping[str, float]
) -> tuple[Files, dict[str, str], set[PurePosixPath]]:
    """Their contents, why any was refused, and the names in `listing` that are dealt with."""
    files, refused, taken = {}, {}, set()
    for wanted, megabytes in limits.items():
        copies = [name for name in listing if is_copy_of(name, wanted)]
        ranks = {name: (name.name != wanted, len(name.parts)) for name in copies}
        best = [name for name in sorted(copies) if ranks[name] == min(ranks.values())][:5]
        taken.update(copies)
        if len(best) > 1:
            listed = ", ".join(map(str, best))
            refused[wanted] = f"Several files could be {wanted}: {listed}. Upload just one."
        elif best and (size := listing[best[0]].size / 2**20) > megabytes:
            refused[wanted] = f"{wanted} has {size:.2f} MB, and the limit is {megabytes:g} MB."
        elif best:
            files[wanted] = listing[best[0]].read()
    return files, refused, taken


def refusal_for(name: str, failure: Failure) -> str:
    """A hidden check shows this, so a worker can only choose among our sentences."""
    saver = _SAVERS.get(PurePosixPath(name).suffix.lower(), "UTF-8")
    return {
        "unreadable": f"{name} cannot be read: it is cut short, damaged or of another format. "
        f"Save it again with {saver}.",
        "not_finite": f"With {name} the figure is NaN or infinite. Did the training diverge?",
        "unscorable": f"With {name} the result has the wrong form, so it cannot be scored.",
    }.get(failure.fault.kind if failure.fault else "", "")
