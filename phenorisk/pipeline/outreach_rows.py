"""What a worklist says of a person besides the score. It is frozen with the run, like the score."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from phenorisk.parallel import in_parallel
from phenorisk.pipeline.shards import Population, ScoredPopulation
from phenorisk.records.layout import UNDATED
from phenorisk.results import tables
from phenorisk.scoring.features import incidence
from phenorisk.scoring.lookback import Status
from phenorisk.vocabularies import icd
from phenorisk.vocabularies.codes import Code
from phenorisk.vocabularies.links import code_columns


def person_rows(population: Population, scored: ScoredPopulation) -> Iterator[pa.RecordBatch]:
    for number, shard in enumerate(scored.shards):
        people = population.snapshot.table("people", number, ["person_id", "source_id", "death_date"])
        contact = np.full(len(people), UNDATED, np.int32)
        contact[shard.read("row")] = shard.read("last_contact")
        last_contact = pa.array(contact, mask=contact == UNDATED).view(pa.date32())
        columns = [people["person_id"], people["source_id"], last_contact, people["death_date"].is_valid()]
        yield from pa.table(columns, names=tables.PERSON.names).to_batches()


def related_rows(population: Population, scored: ScoredPopulation) -> Iterator[pa.RecordBatch]:
    """For `scored` people, each of their codes in a phenotype's exclusion range."""
    uses = population.snapshot.clinical_codes
    related = [set(scorecard.model.related) for scorecard in scored.scorecards]
    wanted = set().union(*related)
    names: defaultdict[Code, str] = defaultdict(str)
    for code in (use.code for use in uses if use.code.codings in wanted):
        names[code.codings[0]] = names[code.codings[0]] or code.name or icd.names().get(code.codings[0], "")
    codes = pa.record_batch(code_columns(names) | {"name": pa.array(names.values(), pa.string())})
    place = {code: number for number, code in enumerate(names)}
    columns = [
        np.unique([place[c[0]] for c in codings if c and c[0] in place]).astype(int) for codings in related
    ]
    # One code may be recorded in several ways, and is listed once.
    best = incidence(
        ([place[u.code.codings[0]]] if u.code.codings in wanted else [] for u in uses), len(place)
    )

    def of_shard(number: int) -> list[pa.RecordBatch]:
        shard, lookback = scored.shards[number], population.lookback(number)
        held, batches = lookback.ever @ best, []
        for phenotype, scorecard in enumerate(scored.scorecards):
            is_scored = shard.published_status(phenotype) == int(Status.SCORED)
            flagged = np.flatnonzero(is_scored & shard.read("related", phenotype))
            person, column = held[flagged][:, columns[phenotype]].nonzero()
            whose = [
                lookback.person_id[flagged[person]],
                pa.repeat(scorecard.model.phenotype.id, len(person)),
            ]
            named = codes.take(columns[phenotype][column]).columns
            batches.append(pa.record_batch([*whose, *named], names=tables.RELATED.names))
        return batches

    for batches in in_parallel(of_shard, population.snapshot.shards if place else ()):
        yield from batches
