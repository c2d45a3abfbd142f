"""How work on one slide ended, in a few bytes: a row of the worklist or of predictions.csv."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from uuid import uuid4

from tpmil.errors import TPMILError, explain

if TYPE_CHECKING:
    from tpmil.analysis.scoring import Analysis


@dataclass(frozen=True)
class Outcome:
    """`key` is that of the stored analysis, and `version` changes each time that it is computed.

    `skipped` says that an earlier run of the command had finished the slide. `hint` is an error's.
    `shares` is its composition, under a model that gives no verdict.
    """

    status: str
    prediction: str | None = None
    probabilities: dict[str, float] = field(default_factory=dict)
    message: str = ""
    patches: int = 0
    lost: int = 0
    precision: str = ""
    key: str = ""
    version: str = ""
    skipped: bool = False
    hint: str = ""
    not_ruled_out: list[str] = field(default_factory=list)
    shares: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, analysis: "Analysis") -> "Outcome":
        # Every job ends in an outcome, but not every job needs the seconds that torch takes.
        from tpmil.analysis.evidence import prototype_shares

        return cls(
            analysis.status,
            analysis.prediction,
            dict(zip(analysis.classes, analysis.probabilities.tolist(), strict=True)),
            " ".join([*analysis.warnings, *analysis.notes]),
            len(analysis),
            analysis.lost,
            analysis.precision,
            analysis.key,
            uuid4().hex,
            not_ruled_out=list(analysis.not_ruled_out),
            shares=prototype_shares(analysis),
        )

    @classmethod
    def of_error(cls, error: Exception) -> "Outcome":
        if isinstance(error, TPMILError):
            return cls(error.status, message=error.message, hint=error.hint)
        return cls("failed", message=explain(error))
