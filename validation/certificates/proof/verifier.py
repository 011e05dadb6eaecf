"""Recheck a saved certificate in ball arithmetic."""

from __future__ import annotations

import json
import math
import threading
from typing import Any

from lpmdp.errors import import_extra
from lpmdp.validation.certificates.proof.outcomes import Proof, weakest
from lpmdp.validation.certificates.proof.schema import CertificateFile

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


def prove(file: CertificateFile) -> Proof:
    """The findings on the content of a file."""
    context = import_extra("flint", "proof").ctx
    from lpmdp.validation.certificates.proof.findings import Derivation

    with _PRECISION_LOCK, context.workprec(_BITS + max(math.frexp(max(map(abs, file.q_star)))[1], 0)):
        findings = tuple(Derivation(file).findings())
    return Proof(weakest(findings), _model_text(file), findings)


def prove_certificate(certificate: Any) -> Proof:
    """The same for a certificate that has not been saved."""
    from lpmdp.validation.certificates.proof.export import certificate_json

    return prove(CertificateFile.model_validate(json.loads(certificate_json(certificate))))
