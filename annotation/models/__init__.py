# mypy: implicit-reexport
# ruff: noqa: F401
from annotation.models import assets, llm, samples
from annotation.models.content import Batch, Document, Pair, Query
from annotation.models.gold import Adjudication, Check
from annotation.models.judgments import Benefit, HitKind, HitStatus, Judgment, Reason, Sighting, SkipCause
from annotation.models.labels import Label, LabelSet, LabelSource
from annotation.models.lifecycle import DeletedJudgment, DeletionExport, RowChange
from annotation.models.payments import Payment, Rates
from annotation.models.people import ErasedIdentity, Member, Role, RoleChange
from annotation.models.prolific import Prolific, Submission, SubmissionOutcome, SubmissionStatus
from annotation.models.recruiting import Arrival, Invitation
from annotation.models.runs import RankedList, Run, Score, View
from annotation.models.studies import FormerSlug, PastText, Study, StudyProtocol, StudyState, TextKind
from annotation.models.tokens import ApiToken
