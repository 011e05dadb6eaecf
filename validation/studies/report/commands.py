"""Commands for a reader to paste. They are run inside the folder, and suit every common shell."""

import re
from collections.abc import Iterable
from pathlib import Path

from lpmdp.validation.studies.code import CODE
from lpmdp.validation.studies.study_file import Study

WHERE = "Run the commands inside this report's folder, wherever it is."


def quoted(word: str) -> str:
    """Double quotes are the only ones that cmd, PowerShell and POSIX shells share."""
    if re.fullmatch(r"[\w./-]+", word):
        return word
    return "FILE.py" if re.search(r"""["$`%!\\]""", word) else f'"{word}"'


def with_code(study: Study, folder: Path, names: Iterable[object]) -> str:
    """The options that load these functions, from the folder's copy of their file if it has one."""
    files = dict.fromkeys(
        record.file or "FILE.py" for name, record in study.functions.items() if name in names
    )
    paths = (f"{CODE}/{file}" if (folder / CODE / file).is_file() else file for file in files)
    return "".join(f" --with {quoted(path)}" for path in paths)
