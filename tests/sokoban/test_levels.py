import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from rlinterp_sokoban.levels import Levels
from rlinterp_sokoban.rules import format_board

FIRST = "  ####\n###  ####\n#  + $  #\n# # *#$ #\n#   .#  #\n#########"
SECOND = "#####\n#@$.#\n#####"
CLEAN = f"; 0\n{FIRST}\n\n; 1\n{SECOND}\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "levels.txt").write_bytes(text.encode(encoding))
    return Levels(tmp_path / "levels.txt").boards


def test_ragged_boards_are_walled_in(tmp_path):
    boards = read(tmp_path, CLEAN)
    assert format_board(boards[0]).splitlines()[:4] == [
        "#" * 10,
        "###  #####",
        "#  + $  ##",
        "# # *#$ ##",
    ]
    np.testing.assert_array_equal(boards, Levels([FIRST, SECOND]).boards)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + f"{FIRST}\n\n{SECOND}",
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace(" ", "-"),
        CLEAN.replace("\n", "\r\r\n"),
        "\n".join("    " + line for line in CLEAN.splitlines()),
        f"# My levels #\n#########\n\nLevel #1\n'Début'\n{FIRST}\n"
        f"Author: me @ home\n---\n{SECOND} ; easy\nTitle: 2",
        f"# first\n{FIRST}\n# second\n{SECOND}\n\n\n",
    ],
)
def test_files_as_people_save_them(tmp_path, saved):
    np.testing.assert_array_equal(read(tmp_path, saved), read(tmp_path, CLEAN))


def test_titles_in_another_encoding_and_folders(tmp_path):
    expected = read(tmp_path, f"Début\n{CLEAN}", "cp1252")
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "B.XSB").write_text(SECOND)
    (tmp_path / "notes.md").write_text("#####\n# #")
    np.testing.assert_array_equal(Levels(tmp_path).boards, expected[[0, 1, 1]])


@pytest.mark.parametrize(
    ("board", "why"),
    [
        ("#####\n# $.#\n#####", "exactly one agent"),
        ("######\n#@$$.#\n######", "as many targets as boxes"),
        ("#####\n#@$. \n#####", "not closed"),
        ("####\n#@*#\n####", "already solved"),
        ("######\n#@$x.#\n######", "unknown character 'x' in its row 2"),
        ("###########\n#@$.      #\n###########", "11 columns; the limit is 10x10"),
    ],
)
def test_a_malformed_board_is_named_with_its_line(tmp_path, board, why):
    with pytest.raises(ValueError, match=rf"levels\.txt, line 14: the board .*{why}"):
        read(tmp_path, f"{CLEAN}\n{board}\n")


def test_a_file_without_levels_is_refused(tmp_path):
    with pytest.raises(ValueError, match="holds no Sokoban level"):
        read(tmp_path, "nothing here")


def test_boxoban_is_downloaded_once_on_request(tmp_path, monkeypatch):
    served = tmp_path / "served"
    for name, text in (("hard/000", CLEAN), ("hard/001", SECOND), ("medium/valid/000", "<html>")):
        (served / name).parent.mkdir(parents=True, exist_ok=True)
        (served / f"{name}.txt").write_text(text)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("RLINTERP_BOXOBAN_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("RLINTERP_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        try:
            assert len(Levels("boxoban:hard:2").boards) == 3
            with pytest.raises(OSError, match="404"):
                Levels("boxoban:hard")
            with pytest.raises(ValueError, match="did not give a level file"):
                Levels("boxoban:medium/valid:1")
        finally:
            server.shutdown()
    assert len(Levels("boxoban:hard:2").boards) == 3
    assert sorted(path.name for path in (tmp_path / "cache").rglob("*.txt")) == [
        "000.txt",
        "001.txt",
    ]
