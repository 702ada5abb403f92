"""The judge: replays recorded cases through a worker and explains the failures."""
