"""The bodies of requests and responses: Annif's, with tagjax's further inputs and outputs."""

from datetime import datetime
from typing import Annotated, Any, NotRequired, Self, TypedDict

from pydantic import BaseModel, Field, field_validator, model_validator

from tagjax.server import limits

_MAX_FLOAT32 = 3.4e38

Name = Annotated[str, Field(max_length=limits.MAX_NAME_LENGTH)]
Text = Annotated[str, Field(max_length=limits.MAX_TEXT_LENGTH)]
Title = Annotated[str, Field(max_length=limits.MAX_TITLE_LENGTH)]
Feature = Annotated[float, Field(ge=-_MAX_FLOAT32, le=_MAX_FLOAT32, allow_inf_nan=False)]
Features = Annotated[list[Feature], Field(max_length=limits.MAX_FEATURES, fail_fast=True)]


class Content(BaseModel):
    """What a model reads of an item, apart from its tags."""

    text: Text | None = Field(default=None, description="Plain text or HTML.")
    title: Title | None = None
    label: Name | None = Field(default=None, description="The item's category.")
    features: Features | None = None
    metadata: Annotated[dict[str, str], Field(fail_fast=True)] | None = Field(
        default=None, description="The key `title` stands in for `title`. Other keys are ignored."
    )

    @model_validator(mode="after")
    def _read_title_from_metadata(self) -> Self:
        if self.title is None and self.metadata and "title" in self.metadata:
            self.title = self.metadata["title"]
            if len(self.title) > limits.MAX_TITLE_LENGTH:
                raise ValueError(f"title exceeds {limits.MAX_TITLE_LENGTH:,} characters")
        return self


class Query(Content):
    """An item to suggest tags for. It requires one of text, title, tags, label and features."""

    tags: Annotated[list[Name], Field(max_length=limits.MAX_TAGS)] | Title | None = Field(
        default=None, description="The tags that the item has, as a list or separated by commas."
    )

    @model_validator(mode="after")
    def _require_input(self) -> Self:
        inputs = (self.text, self.title, self.tags, self.label, self.features)
        if all(value is None for value in inputs):
            raise ValueError("text is required, or else title, tags, label or features")
        return self


class Document(Query):
    """One item of a batch."""

    document_id: Name | None = None


class DocumentBatch(BaseModel):
    """The body of suggest-batch."""

    documents: list[Document] = Field(max_length=limits.MAX_BATCH_DOCUMENTS)


class SuggestOptions(BaseModel):
    """Which suggestions are returned."""

    limit: int = Field(
        default=10, ge=0, le=limits.MAX_LIMIT, description="The most results to return."
    )
    threshold: float = Field(default=0.0, ge=0, le=1, description="The minimum score, inclusive.")
    language: Name = Field(
        default="", description="The language of the labels; by default the project's."
    )
    explain: bool = Field(default=False, description="Whether to return `basis` and `because`.")

    @model_validator(mode="after")
    def _check_explained_limit(self) -> Self:
        if self.explain and self.limit > limits.MAX_EXPLAINED_LIMIT:
            raise ValueError(f"with explain, limit must be at most {limits.MAX_EXPLAINED_LIMIT}")
        return self


class SuggestRequest(Query, SuggestOptions):
    """The body of suggest. In a form, metadata is sent as fields named `metadata_NAME`."""

    @field_validator("features", mode="before")
    @classmethod
    def _split_features(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return value.strip().strip("[]").replace(",", " ").split() or None


class Subject(BaseModel):
    """A correct tag."""

    uri: Name
    label: Name | None = None


class IndexedDocument(Content):
    """An item with its correct tags. It is skipped if it lacks content or `subjects`."""

    subjects: list[Subject] | None = Field(default=None, max_length=limits.MAX_TAGS)


class Reason(TypedDict):
    """A known "tag", a "word" of the item, or the id of a similar training "item"."""

    kind: str
    name: str
    weight: float


class Suggestion(TypedDict):
    """A suggested tag. Without a vocabulary, `uri` and `label` are both the tag."""

    uri: str
    label: str
    notation: str | None
    score: float
    because: NotRequired[list[Reason]]


class SuggestionList(TypedDict):
    """The suggestions for one item, best first."""

    results: list[Suggestion]
    document_id: NotRequired[str | None]
    label: NotRequired[str]
    basis: NotRequired[list[str]]
    unknown_tags: NotRequired[list[str]]


class VocabularyInfo(TypedDict):
    """The tags of a project."""

    vocab_id: str
    languages: list[str]
    size: int
    loaded: bool


class BackendInfo(TypedDict):
    """The kind of model."""

    backend_id: str


class ProjectInfo(TypedDict):
    """A served model."""

    project_id: str
    name: str
    language: str
    backend: BackendInfo
    vocab: VocabularyInfo
    vocab_language: str
    is_trained: bool
    modification_time: datetime


class ProjectList(TypedDict):
    """All served models."""

    projects: list[ProjectInfo]


class VocabularyList(TypedDict):
    """The vocabularies of all served models."""

    vocabs: list[VocabularyInfo]


class ApiInfo(TypedDict):
    """The API's title, and tagjax's version."""

    title: str
    version: str


class Problem(BaseModel):
    """An error."""

    type: str
    title: str
    status: int
    detail: str
