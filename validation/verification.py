"""`verify`, for one certificate or for the folder of a study."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from lpmdp._arguments.checks import as_path
from lpmdp.typing import Functions, Seed
from lpmdp.validation.certificates.proof.outcomes import Proof


def verify(
    path: str | Path,
    rows: int | str = 50,
    seed: Seed = 0,
    functions: Functions = (),
    workers: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Proof:
    """Recheck a saved certificate or a study's folder in ball arithmetic, which needs the `proof` extra.

    For a certificate, every claim is derived anew from the stored data and vectors, with no solver, and is
    then compared with the file. For a folder, rows are computed again from the study's seed and compared with
    the stored ones, and their certificates are proved.

    Parameters
    ----------
    path : str or Path
        A file that `Certificate.save` wrote, or the folder of a study. The other arguments are for a folder.
    rows : int or str, default 50
        The size of the sample of rows, or "all". The tightest rows and violated ones are added to a sample.
    seed : int or numpy.random.Generator, default 0
        The seed of the sample.
    functions : sequence of callable, optional
        Your own functions that the study uses. Each must be the version that it ran.
    workers : int, optional
        The number of processes. None uses one per core.
    progress : callable, optional
        Called with the number of rows done and their total.

    Returns
    -------
    Proof
        The `outcome`, and the `findings` behind it.
    """
    if (path := as_path(path)).is_dir():
        from lpmdp.validation.studies.recheck import verify_study

        return verify_study(path, rows, seed, functions, workers, progress)
    from lpmdp.validation.certificates.proof.schema import read_certificate
    from lpmdp.validation.certificates.proof.verifier import prove

    return prove(read_certificate(path))
