"""Making a student's machine refuse what the grader would, so that local verdicts predict marks."""
