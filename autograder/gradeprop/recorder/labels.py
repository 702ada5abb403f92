"""Recording a check that has a metric. The reference only shows that it can be scored."""

from msgspec.structs import replace

from gradeprop.api import Declaration
from gradeprop.errors import MisuseError
from gradeprop.feedback.text import describe_fault
from gradeprop.kinds.registry import kind_of
from gradeprop.model.messages import Fault
from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.recorder.drawing import LABELS, listed_inputs
from gradeprop.recorder.workspace import Answers


def with_labels(
    declaration: Declaration, check: RecordedCheck, reference: Answers
) -> RecordedCheck:
    kind, inputs = kind_of(check.kinds), listed_inputs(declaration)
    answers = list(map(reference.answer, inputs))
    for fault in filter(None, (answer.fault for answer in answers)):
        raise MisuseError(f"in {check.id}, the reference rejects an input. {describe_fault(fault)}")
    cases = [
        Case(blob, kind.labelled(listed[LABELS], answer), 1)
        for blob, listed, answer in zip(inputs, declaration.cases, answers)
    ]
    if isinstance(figure := kind.figure(cases, answers), Fault):
        raise MisuseError(f"the reference fails {check.id}. {figure.message}")
    return replace(check, cases=cases)
