"""The kinds of check. One file holds the options, probe, scoring and wording of each."""
