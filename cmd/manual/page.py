"""Turns pages under docs/ into manual pages: page.py SOURCES VERSION SUMMARY PAGE...

SOURCES are separated by semicolons. The later ones go before the last section of the first.
It knows the Markdown that those pages use: headings, paragraphs, lists, code and tables.
"""

import re
import sys
from pathlib import Path
from typing import Iterator, List


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-")
    return text.replace("'", r"\(aq").replace("`", r"\(ga")


def inline(text: str) -> str:
    """Code is bold, and a link is its text."""
    pieces = re.sub(r"\[([^][]+)\]\([^()]+\)", r"\1", text).split("`")
    return r"\&" + "".join(rf"\fB\%{escape(piece)}\fR" if i % 2 else escape(piece.replace("**", ""))
                           for i, piece in enumerate(pieces))


def table(lines: List[str]) -> Iterator[str]:
    """Each row is a tagged paragraph, under a line with the headings."""
    header, _, *rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
    if header[0] != "Flag":
        yield from (".PP", ".I " + escape(" / ".join(header).replace("`", "")))
    for tag, *cells in rows:
        yield from (".TP 7", inline(tag), "\n.br\n".join(map(inline, cells)))


def block(text: str) -> Iterator[str]:
    lines = text.splitlines()
    if text.startswith("```"):
        yield from (".IP", ".EX", *(r"\&" + escape(line) for line in lines[1:-1]), ".EE")
    elif text.startswith("# "):
        yield ".SH DESCRIPTION"
    elif text.startswith("#"):
        level, title = text.split(" ", 1)
        yield f".SH {inline(title.upper())}" if level == "##" else f".SS {inline(title)}"
    elif text.startswith("|"):
        yield from table(lines)
    elif text.startswith("- "):
        for item in re.split(r"^- ", text, flags=re.M)[1:]:
            yield from (r".IP \(bu 2", inline(" ".join(item.split())))
    else:
        yield from (".PP", inline(" ".join(lines)))


def merged(first: str, *others: str) -> str:
    """Leaves out what the others say before their first section."""
    body, heading, last = first.rpartition("\n## ")
    return body + "".join(text[text.index(heading):] for text in others) + heading + last


def main(sources: str, version: str, summary: str, *paths: str) -> None:
    markdown = merged(*(Path(source).read_text("utf-8") for source in sources.split(";")))
    blocks = re.findall(r"^```.*?^```|(?:^[^\n]+\n)+", markdown, re.M | re.S)
    body = [line for text in blocks for line in block(text.strip())]
    pages = [Path(path) for path in paths]
    names = ", ".join(page.stem for page in pages)
    for page in pages:
        title = f'.TH {page.stem.upper()} 1 "" "Koine {version}" "Koine"'
        page.parent.mkdir(parents=True, exist_ok=True)
        lines = [title, ".ad l", ".SH NAME", rf"{names} \- {summary}", *body]
        page.write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
