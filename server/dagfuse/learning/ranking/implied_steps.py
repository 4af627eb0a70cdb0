"""Steps that a job needs without saying so in any tool's words: it names a file or a web page.

Each step is a short query of its own, so it finds whichever of the user's tools does that.
"""

import re

from dagfuse.learning.ranking.words import spoken

# By kind of file: the step that reads one, then those that write one.
_PLAIN_FILE = ("read file", "write file")
_FILE_STEPS = {
    "xlsx": ("read excel sheet", "write to excel sheet"),
    "pptx": ("open presentation", "create presentation", "add slide", "save presentation"),
    "docx": ("read word document", "create word document", "add paragraph"),
    "pdf": ("read pdf", "save as pdf", "convert word document to pdf"),
    **dict.fromkeys(("png", "jpg", "jpeg"), ("read image file", "write file")),
    **dict.fromkeys(("mp3", "wav"), ("load audio file", "write file")),
}
_URL = re.compile(r"\bhttps?://(?:www\.)?([^\s/]*)\S*")
_CUES = {
    "fetch url": _URL,
    "browser navigate to url": re.compile(r"\b(?:scrap(?:e|ing)|crawl|web ?page|browser|screenshot)", re.I),
    "browser evaluate javascript on page": re.compile(r"\b(?:scrap(?:e|ing)|crawl)", re.I),
}
STEPS = tuple(dict.fromkeys([*_PLAIN_FILE, *(step for steps in _FILE_STEPS.values() for step in steps), *_CUES]))

_PATH = r"(?<![\w/:.])(?:~|\.{1,2}|[A-Za-z]:)?[/\\](?:[\w.-]+[/\\])*[\w-]+\.[A-Za-z]\w{0,4}\b"
_KINDS_IN_WORDS = {
    **dict.fromkeys(("word document", "word file"), "docx"),
    **dict.fromkeys(("powerpoint", "ppt", "slide deck"), "pptx"),
    **dict.fromkeys(("excel", "spreadsheet"), "xlsx"),
    **dict.fromkeys(("markdown file", "text file"), "txt"),
}
_KIND = "|".join(["csv", "tsv", "xlsx", "pptx", "docx", "pdf", *_KINDS_IN_WORDS])
_NAME = r"(?<![\w/:.-])[\w-]+\.(?:md|txt|json|html)"
# In "a Word file at ~/a.docx", the path alone counts.
_FILE = re.compile(rf"{_PATH}|{_NAME}\b|(?<![/\\])\b(?:{_KIND})\b(?!,? (?:at )?{_PATH})", re.I)
_PRODUCING = re.compile(
    r"\b(?:sav|writ|creat|generat|export|stor|mak|output|put|dump|append|prepar|build|draft|collect|summari[sz])", re.I
)
_CONSUMING = re.compile(r"\b(?:read|open|import|load|from|of|summari[sz]e)\W+(?:(?!into|to|at)\w+\W+){0,2}$", re.I)
_LEADING_UP = re.compile(
    r"(?:(?:\band|\bthen|(?<=[,;.?!]))\s(?:sav|stor|put|writ|export)\w*\s(?:\S+\s){0,4}|\b(?:in|into|to|at|as)\s)$",
    re.I,
)
_DESTINATION = re.compile(rf"\b(?:as|into) an? |{_PATH}.*\b(?:in|into|to) $", re.I)
_SHORT_REQUEST_WORDS = 10


def implied_steps(text: str) -> list[str]:
    steps = [step for step, cue in _CUES.items() if cue.search(text)]
    for file in _FILE.finditer(text):
        kind = file[0].rpartition(".")[2].lower()
        reading, *writing = _FILE_STEPS.get(_KINDS_IN_WORDS.get(kind, kind), _PLAIN_FILE)
        steps += writing if _is_written(file) else [reading]
    return list(dict.fromkeys(steps))


def subject_of(text: str) -> str:
    """Without "and save it in ~/out.md", which would drown what the job is about, and with other paths in words."""
    subject, end = "", 0
    for path in re.finditer(_PATH, text):
        before, end = text[end : path.start()], path.end()
        subject += _LEADING_UP.sub("", before) if _is_written(path) else f"{before}{spoken(path[0])} file"
    return _URL.sub(lambda url: spoken(url[1]), subject + text[end:])


def _is_written(file: re.Match[str]) -> bool:
    """With no verb to go by, a file that ends a request is its result, after many words, "as a" or another file."""
    before, after = file.string[: file.start()], file.string[file.end() :]
    is_result = not after.strip(". ") and (len(before.split()) > _SHORT_REQUEST_WORDS or _DESTINATION.search(before))
    return bool(is_result or _PRODUCING.search(before)) and not _CONSUMING.search(before)
