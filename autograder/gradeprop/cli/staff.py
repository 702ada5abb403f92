from pathlib import Path
import typer


def build(names: list[str], out: Path = Path("dist")) -> None:
    from gradeprop.course.build import build
    from gradeprop.course.layout import find_assignment
    from gradeprop.course.markers import Reference

    for name in names:
        a = find_assignment(Path(), name)
        build(a)
        a.stubs_file.write_text(Reference(a.reference_file).stubs())


def verify(names: list[str], seeds: int = 0, mutate: bool = False) -> None:
    import secrets
    from gradeprop.course.layout import find_assignment
    from gradeprop.proving.verify import verify
    from gradeprop.proving.mutation import mutation_score
    from gradeprop.outputs.proofs import proof_lines, mutation_lines

    for name in names:
        a = find_assignment(Path(), name)
        print(
            *proof_lines(name, verify(a, [secrets.token_hex(4) for _ in range(seeds)])),
            sep="\n",
            flush=True,
        )
        if mutate:
            print(*mutation_lines(mutation_score(a)), sep="\n")


def grade(name: str, path: Path) -> None:
    from gradeprop.course.build import build
    from gradeprop.course.layout import find_assignment
    from gradeprop.grading.confined import confined_launcher
    from gradeprop.grading.intake import read_submission
    from gradeprop.grading.judge import grade
    from gradeprop.outputs.terminal import print_report

    a = find_assignment(Path(), name)
    r = build(a).grader
    with confined_launcher(r, a.private_paths) as l:
        rep = grade(r, l, read_submission(path, r))
        print_report(rep)
        print(rep.seconds)
