"""Response models of format 1, in which retrievers and generators have the same kind."""

from jaxnets.serialization.contents import Contents
from jaxnets.serialization.migrations import seq2seq
from jaxnets.serialization.migrations.checkpoint import CheckpointMigration, Settings

_NEW_RETRIEVER_PATHS = {
    "config/symbols": "config/vocabulary_size",
    "symbols": "vocabulary",
    "known": "candidates",
    "known_vectors": "candidate_vectors",
    "vectors": "params/vectors",
    "turn_weights": "params/turn_weights",
    "context": "params/context",
    "reply": "params/reply",
}


def migrate(contents: Contents) -> None:
    if contents.info.pop("model") == "generate":
        contents.kind = "response generator"
        seq2seq.migrate_network(contents)
        seq2seq.migrate_units(contents, "units")
        contents.move("length", "max_length")
        return
    contents.kind = "response retriever"
    seq2seq.migrate_units(contents, "symbols")
    for old_path, new_path in _NEW_RETRIEVER_PATHS.items():
        contents.move(old_path, new_path)


def _migrate_settings(settings: Settings) -> Settings:
    if "symbols" not in settings:
        return seq2seq.CHECKPOINT_MIGRATION.migrate_settings(settings)
    return {"vocabulary_size" if name == "symbols" else name: value for name, value in settings.items()}


CHECKPOINT_MIGRATION = CheckpointMigration(migrate_settings=_migrate_settings)
