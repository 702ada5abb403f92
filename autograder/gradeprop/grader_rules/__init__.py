"""Making a student's machine refuse what the grader would."""
