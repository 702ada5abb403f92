"""Real data for the experiments: checksummed downloads, and the user's own files."""

from gradeprop.data.corpora import film_reviews, shakespeare, udhr
from gradeprop.data.downloads import fetch
from gradeprop.data.experiments import plain_errors
from gradeprop.data.tables import read_labelled
from gradeprop.data.texts import read_text

__all__ = [
    "fetch",
    "film_reviews",
    "plain_errors",
    "read_labelled",
    "read_text",
    "shakespeare",
    "udhr",
]
