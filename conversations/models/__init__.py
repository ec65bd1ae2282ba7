from conversations.models.agent import Agent
from conversations.models.app import App, Arrival
from conversations.models.conversation import Conversation
from conversations.models.exchange import Exchange, Fragment
from conversations.models.flags import Feedback, Flag
from conversations.models.imports import (
    ImportedChange,
    ImportedCharge,
    ImportedObject,
    SyncSource,
    Upload,
    UploadChunk,
)
from conversations.models.lab import (
    REPLAY_JOB,
    LabCandidate,
    LabReplay,
    LabResult,
    LabRun,
    Probe,
    ProbeAnswer,
)
from conversations.models.learnt import Embedding, RecallIndex, TokenFactor
from conversations.models.memory import Fact, FactCorrection, MemoryItem
from conversations.models.message import Message
from conversations.models.policy import Policy
from conversations.models.profiles import (
    CacheMiss,
    CallProfile,
    ConversationTotal,
    MissTotal,
    PartTotal,
    PromptVersion,
    ToolTotal,
    VersionTotal,
)
from conversations.models.prompts import PromptPart, PromptUse
from conversations.models.redaction import Redaction
from conversations.models.review import Answer, Note, Question, ReviewLabel, SavedFilter
from conversations.models.rollout import Rollout, TrialMember
from conversations.models.search import SearchEntry, UnindexedMessage
from conversations.models.summary import Bookmark, Summary
from conversations.models.tags import ConversationTag
from conversations.models.traces import KeptSpan

__all__ = [
    "REPLAY_JOB",
    "Agent",
    "Answer",
    "App",
    "Arrival",
    "Bookmark",
    "CacheMiss",
    "CallProfile",
    "Conversation",
    "ConversationTag",
    "ConversationTotal",
    "Embedding",
    "Exchange",
    "Fact",
    "FactCorrection",
    "Feedback",
    "Flag",
    "Fragment",
    "ImportedChange",
    "ImportedCharge",
    "ImportedObject",
    "KeptSpan",
    "LabCandidate",
    "LabReplay",
    "LabResult",
    "LabRun",
    "MemoryItem",
    "Message",
    "MissTotal",
    "Note",
    "PartTotal",
    "Policy",
    "Probe",
    "ProbeAnswer",
    "PromptPart",
    "PromptUse",
    "PromptVersion",
    "Question",
    "RecallIndex",
    "Redaction",
    "ReviewLabel",
    "Rollout",
    "SavedFilter",
    "SearchEntry",
    "Summary",
    "SyncSource",
    "TokenFactor",
    "ToolTotal",
    "TrialMember",
    "UnindexedMessage",
    "Upload",
    "UploadChunk",
    "VersionTotal",
]
