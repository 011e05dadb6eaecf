"""Recheck a saved certificate in ball arithmetic."""

from __future__ import annotations

import math
import threading
from pathlib import Path

from lpmdp._arguments.checks import as_path
from lpmdp.errors import import_extra
from lpmdp.validation.certificates.proof.outcomes import Proof, weakest
from lpmdp.validation.certificates.proof.schema import CertificateFile, read_certificate

_BITS = 320  # beyond those that the largest value takes up
_PRECISION_LOCK = threading.Lock()  # python-flint has one precision for the whole process


def _model_text(file: CertificateFile) -> str:
    text = (
        f"This is about the MDP with the stored rewards, {file.transitions.width:,} states and discount "
        f"{file.discount!r}, at temperature {file.temperature!r} and p = {file.p}, with each row of the "
        "transitions, and the weights, scaled to sum to exactly 1."
    )
    text += " Q is the stored offset plus the stored features times theta." * (file.offset is not None)
    if len(file.columns_kept) < file.features.width:
        text += f" The lower end of the best error is for the span of columns {file.columns_kept}."
    return text


def verify(path: str | Path) -> Proof:
    """Recheck a saved certificate in ball arithmetic, which needs the `proof` extra.

    Every claim is derived anew from the stored data and vectors, with no optimiser, and then compared with
    the file.

    Parameters
    ----------
    path : str or Path
        A file that `Certificate.save` wrote.

    Returns
    -------
    Proof
        The `outcome`, and the `findings` behind it.
    """
    return prove(read_certificate(as_path(path)))


def prove(file: CertificateFile) -> Proof:
    """The findings on the content of a file."""
    context = import_extra("flint", "proof").ctx
    from lpmdp.validation.certificates.proof.findings import Derivation

    with _PRECISION_LOCK, context.workprec(_BITS + max(math.frexp(max(map(abs, file.q_star)))[1], 0)):
        findings = tuple(Derivation(file).findings())
    return Proof(weakest(findings), _model_text(file), findings)
