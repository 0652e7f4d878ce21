"""The peer: FastAPI running the service's indexed query through the same pool, and nothing else."""

import os
from contextlib import asynccontextmanager

from fastapi import FastAPI
from pydantic_core import to_json
from starlette.responses import Response

from phenorisk.results.assessments import OF_PATIENT, OF_PATIENT_AND_PHENOTYPE
from phenorisk.results.readers import open_reader
from phenorisk.results.target import results_target

RUN, SCHEMA = "benchmark", "phenorisk_benchmark"


@asynccontextmanager
async def lifespan(app):
    async with open_reader(results_target(os.environ["PHENORISK_RESULTS"], SCHEMA)) as app.state.fetch:
        yield


app = FastAPI(lifespan=lifespan)


@app.get("/fhir/RiskAssessment")
async def scores(patient: str, phenotype: str | None = None):
    if phenotype:
        rows = await app.state.fetch(OF_PATIENT_AND_PHENOTYPE, RUN, patient, phenotype)
    else:
        rows = await app.state.fetch(OF_PATIENT, RUN, patient)
    return Response(to_json(rows), media_type="application/json")
