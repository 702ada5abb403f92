"""Downloads, and the user's own files as people really save them."""

import csv
import hashlib
import json
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st
from locations import real_data

from gradeprop import data
from gradeprop.data import downloads, files
from gradeprop.errors import GradepropError

BODY = b"to be or not to be\n"
SHA256 = hashlib.sha256(BODY).hexdigest()
TABLE = (["fine, really", "très dull"], ["pos", "neg"])


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server that holds /play.txt, with an empty cache."""
    pooch = pytest.importorskip("pooch", reason="not run: pooch is not installed")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            if self.path != "/dropped.txt":
                self.send_response(200 if self.path == "/play.txt" else 404)
                self.end_headers()
                self.wfile.write(BODY)

        def log_message(self, *_):
            pass

    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.delenv("GRADEPROP_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once(server):
    for _ in range(2):
        assert data.fetch(f"{server.url}/play.txt", SHA256).read_bytes() == BODY
    assert server.requests == ["/play.txt"]


def test_a_damaged_cache_is_replaced(server):
    data.fetch(f"{server.url}/play.txt", SHA256).write_bytes(b"damaged")
    assert data.fetch(f"{server.url}/play.txt", SHA256).read_bytes() == BODY


@pytest.mark.parametrize(
    ("name", "sha256", "cause"),
    [
        ("play.txt", "0" * 64, "wrong checksum"),
        ("absent.txt", SHA256, "status 404"),
        ("dropped.txt", SHA256, "connection failed"),
    ],
)
def test_a_failed_download_names_the_cause_and_the_way_round(server, name, sha256, cause):
    with pytest.raises(GradepropError, match=f"(?s){cause}.*--data PATH"):
        data.fetch(f"{server.url}/{name}", sha256)


def test_a_missing_downloader_is_named(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "pooch", None)
    with pytest.raises(GradepropError, match="pip install pooch"):
        data.fetch(f"{server.url}/play.txt", SHA256)


def test_a_local_copy_is_used_only_if_its_checksum_is_right(server, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADEPROP_DATA", str(tmp_path / "local"))
    write(tmp_path / "local" / "play.txt", "another play")
    copy = write(tmp_path / "local" / "deep" / "renamed.txt", BODY)
    assert data.fetch(f"{server.url}/play.txt", SHA256) == copy
    assert server.requests == []
    copy.unlink()
    assert data.fetch(f"{server.url}/play.txt", SHA256).read_bytes() == BODY
    assert server.requests == ["/play.txt"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", 'text,label\n"fine, really",pos\ntrès dull,neg\n'),
        ("WINDOWS.CSV", '\ufeffText,LABEL\r\n"fine, really",pos\r\ntrès dull,neg'),
        ("semicolons.csv", "sep=;\nreview;sentiment\nfine, really;pos\ntrès dull;neg\n"),
        ("tabs.txt", "sentence\tclass\nfine, really\tpos\ntrès dull\tneg\n"),
        ("title.csv", 'Reviews,\n,\ntext,label\n\n"fine, really",pos\n,\ntrès dull,neg\n\n'),
        ("order.csv", 'id,label,review,text\n1,pos,a,"fine, really"\n2,neg,b,très dull,\n'),
        ("spaces.csv", 'text , label\n "fine, really", pos \ntrès dull , neg\n'),
        ("joined.tsv", "text\tlabel\nfine, really\tpos\ntext\tlabel\ntrès dull\tneg\n\tneg\n"),
        (
            "records.jsonl",
            '{"text": " fine, really", "label": "pos", "label_text": "good"}\r\n\r\n'
            '{"Label": "neg", "Text": "tr\\u00e8s dull"}',
        ),
    ],
)
def test_every_way_of_saving_a_table_gives_the_same_rows(tmp_path, name, content):
    assert data.read_labelled(write(tmp_path / name, content)) == TABLE


@given(
    texts=st.lists(st.text("ab ,;|\"'\né\u2028").map("x{}y".format), min_size=1),
    delimiter=st.sampled_from(",;\t"),
)
def test_what_csv_and_json_write_is_read_back(tmp_path_factory, texts, delimiter):
    folder = tmp_path_factory.mktemp("table")
    rows = [{"text": text, "label": index % 2} for index, text in enumerate(texts)]
    with (folder / "a.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["text", "label"], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    write(folder / "a.jsonl", "\n".join(json.dumps(row, ensure_ascii=False) for row in rows))
    expected = (texts, [str(row["label"]) for row in rows])
    assert data.read_labelled(folder / "a.csv") == expected
    assert data.read_labelled(folder / "a.jsonl") == expected


def test_a_tsv_may_hold_bare_quotation_marks(tmp_path):
    path = write(tmp_path / "a.tsv", 'text\tlabel\n"Jaws" bites\t1\n"so dull\t0\n')
    assert data.read_labelled(path) == (['"Jaws" bites', '"so dull'], ["1", "0"])


def test_a_cell_may_be_long(tmp_path):
    assert data.read_text(write(tmp_path / "a.csv", "text\n" + "a" * 200_000)) == "a" * 200_000


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "no header"),
        ("a.csv", "fine,pos\n", "no header.*text,label"),
        ("a.csv", "text,label\n", "no row"),
        ("a.csv", "text,label\nfine,1\nTotal,1\n", "line 3: .*totals"),
        ("a.csv", "text,stars\nfine,5\n", "line 1: none of.*stars.*label column"),
        ("a.csv", "review,comment,label\na,b,c\n", "line 1: 'review' and 'comment'"),
        ("a.csv", "text,label\nfine, really,pos\n", "line 2: .*3 cells.*double quotes"),
        ("a.csv", 'text,label\n"two\nlines",pos\ndull\n', "line 4: .*no label"),
        ("a.csv", 'text,label\nfine,pos\n"dull,neg\nodd,neg\n', "line 3: a quoted text"),
        ("a.csv", "text,label\nfine,pos\ngood,Pos\n", "line 3: .*'Pos' is spelled 'pos'"),
        ("a.csv", "text,label\nfine,1\ngood,1.0\n", "line 3: .*'1.0' is spelled '1'"),
        ("a.csv", "text,label\ntrès,pos\n".encode("cp1252"), "line 2: .*UTF-8"),
        ("a.csv", "text,label\n".encode("utf-16-le"), "NUL.*UTF-8"),
        ("a.tsv", 'text\tlabel\n"fine\t1\ndull"\t0\n', "line 2: the quotation mark"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": ', "line 2: .*one JSON object"),
        ("a.jsonl", '[{"text": "a", "label": 1}]', "line 1: .*one JSON object"),
        ("a.jsonl", '{"text": "a", "label": null}', "line 1: .*no label"),
        ("a.jsonl", '{"text": "a", "label": NaN}', "line 1: .*no label"),
        ("a.jsonl", '{"text": "a", "label": [1, 2]}', "line 1: 'label' holds several"),
        ("a.jsonl", '{"text": "a\\ud83d", "label": 1}', "line 1: 'text' holds half"),
    ],
)
def test_a_doubtful_table_gets_a_message(tmp_path, name, content, message):
    with pytest.raises(GradepropError, match=message):
        data.read_labelled(write(tmp_path / name, content))


def test_text_comes_from_a_file_a_table_or_a_folder(tmp_path):
    write(tmp_path / "plays" / "b" / "c.TXT", "three")
    write(tmp_path / "plays" / "._a.txt", b"\0\xff")
    table = write(tmp_path / "plays" / "a.csv", "id,text\n1,one\n2,two\n")
    play = write(tmp_path / "plays" / "a.txt", "\ufeffone\r\ntwo")
    assert data.read_text(str(play)) == data.read_text(table) == "one\ntwo"
    assert data.read_text(tmp_path / "plays") == "one\ntwo\nthree"


def test_absent_or_empty_text_gets_a_message(tmp_path):
    with pytest.raises(GradepropError, match=r"no \.txt file"):
        data.read_text(tmp_path)
    with pytest.raises(GradepropError, match=r"Cannot read .*absent"):
        data.read_text(tmp_path / "absent.txt")
    with pytest.raises(GradepropError, match="no text"):
        data.read_text(write(tmp_path / "blank.txt", "\n"))


def test_the_size_limit_holds_for_a_file_and_for_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 5)
    assert data.read_text(write(tmp_path / "a.txt", "12345")) == "12345"
    write(tmp_path / "b.txt", "6")
    for path in (tmp_path, write(tmp_path / "c.md", "123456")):
        with pytest.raises(GradepropError, match="6 bytes, and the limit is 5"):
            data.read_text(path)


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setenv("GRADEPROP_DATA", str(real_data("udhr").parent))
    monkeypatch.setattr(downloads, "_download", lambda url, *_: pytest.fail(f"no copy of {url}"))


def test_the_named_data_sets_match_their_checksums_and_parse(offline):
    assert data.shakespeare().startswith("First Citizen:\n")
    texts, labels = data.film_reviews()
    assert len(texts) == 10_662
    assert Counter(labels) == {"negative": 5331, "positive": 5331}
    assert (texts[0], labels[0]) == ("simplistic , silly and tedious .", "negative")
    declarations = data.udhr()
    assert len(declarations) == 12
    assert "\nAll human beings are born free" in declarations["English"]
    assert all(text.count("\n") > 70 for text in declarations.values())


def test_real_tweets_are_read():
    texts, labels = data.read_labelled(real_data("tweets.jsonl"))
    assert len(texts) == len(labels) > 23_790
    assert set(labels) == {"0", "1", "2"}
