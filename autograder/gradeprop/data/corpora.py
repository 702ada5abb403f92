"""The public data sets that the experiments use by default. Each is pinned to one commit."""

import zipfile
from xml.etree import ElementTree

from gradeprop.data.downloads import fetch
from gradeprop.data.files import decode

GITHUB = "https://raw.githubusercontent.com"

SHAKESPEARE_URL = (
    f"{GITHUB}/karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e"
    "/data/tinyshakespeare/input.txt"
)
SHAKESPEARE_SHA256 = "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"

REVIEWS_URL = (
    f"{GITHUB}/nltk/nltk_data/5db857e6f7df11eabb5e5665836db9ec8df07e28"
    "/packages/corpora/sentence_polarity.zip"
)
REVIEWS_SHA256 = "6e1ed4405b65c7eabf1d199a7f7c437091ac21da0ea7467b410a74062574566b"

UDHR_URL = f"{GITHUB}/eric-muller/udhr/f93dd614154c47fc4b85ec03d8d6f1abe97869ef/data/udhr"
UDHR_FILES = {
    "English": ("eng", "df73275821449df4db2b164e59bda812c834d80cacc8792a6f41d6fc331ce204"),
    "Spanish": ("spa", "64d56ed9fe6c5a40183319f5139be106f2f78a097e39d7652f5c59973e25fc04"),
    "Vietnamese": ("vie", "ec4f9826b59a2aa29cd5562bb17b624657a51bb7275ebf44470129fbe09e6e5f"),
    "Russian": ("rus", "4d91ee6b21c4f2fd26bae1a62b6f2922b2a33335b1559ccfaea29bdaf2ec2972"),
    "Arabic": ("arb", "a04e769170f8acaf9afe84b723e0a9865950cca9ec35e47b08da831a7e86dcec"),
    "Hindi": ("hin", "281c094420709de0166af8e25be8193f5e3b8a4d0649a77ba51e8d6ed16f1438"),
    "Tamil": ("tam", "21066b8453169598c498f73707daa1ef2fa9de1ee16c7a50789b8c9aa882237b"),
    "Thai": ("tha", "4794405502643a3f60568df3d7e841465650c374d02ad3af9fde952e984200b1"),
    "Amharic": ("amh", "9469226a0a83e8677242bd5d93b0f35ad60fb46fbbda38dc9b3e443b227cc0ec"),
    "Chinese": ("cmn_hans", "82cbd3f69d82920cd12b283072bb61484aa8001eb97a9fadc7926c903a2bdcf8"),
    "Japanese": ("jpn", "6baad6c56d629abed7c824ffe0d9f6ad168838ccdd348d0053bc9d51431c7ecb"),
    "Korean": ("kor", "1d2da9c033c6a662da4726e93e72b791a6a00a3d718361513aa40fb0b85795df"),
}


def shakespeare() -> str:
    """1.1 MB of Shakespeare's plays: public-domain text, assembled by Andrej Karpathy."""
    return decode(fetch(SHAKESPEARE_URL, SHAKESPEARE_SHA256))


def film_reviews() -> tuple[list[str], list[str]]:
    """10,662 film-review snippets and their labels, which alternate "negative" and "positive".

    The sentence polarity data set of Bo Pang and Lillian Lee (2005), under CC BY 4.0.
    """
    with zipfile.ZipFile(fetch(REVIEWS_URL, REVIEWS_SHA256)) as archive:
        negative, positive = (
            archive.read(f"sentence_polarity/rt-polarity.{kind}").splitlines()
            for kind in ("neg", "pos")
        )
    texts = [line.decode().strip() for pair in zip(negative, positive) for line in pair]
    return texts, ["negative", "positive"] * len(negative)


def udhr() -> dict[str, str]:
    """The Universal Declaration of Human Rights in 12 languages, by the language's name.

    Each title and paragraph is one line. By the United Nations and its translators, collected by
    Eric Muller. It has no formal licence; NLTK lists it as public domain.
    """
    texts = {}
    for language, (key, sha256) in UDHR_FILES.items():
        document = ElementTree.parse(fetch(f"{UDHR_URL}/udhr_{key}.xml", sha256))
        texts[language] = "\n".join(
            " ".join(element.text.split())
            for element in document.iter()
            if element.tag.endswith(("}title", "}para")) and element.text
        )
    return texts
