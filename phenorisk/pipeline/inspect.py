"""`inspect`: read a source as a run would, and score nothing."""

from phenorisk.pipeline.coverage import Coverage, coverage
from phenorisk.pipeline.extract import extract, private_folder
from phenorisk.pipeline.knowledge import read_knowledge
from phenorisk.pipeline.settings import Settings


def inspect(settings: Settings) -> Coverage:
    knowledge = read_knowledge(settings)
    with private_folder(settings) as work:
        snapshot = extract(settings.model_copy(update={"allow_partial": True}), work)
        terminology = knowledge.terminology(snapshot)
        return coverage(snapshot, knowledge.features(snapshot, terminology), terminology, settings.limit)
