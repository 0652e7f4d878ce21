"""The one module that imports Great Expectations, which takes seconds."""

from collections.abc import Sequence

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.expectations import core
from great_expectations.expectations.expectation import Expectation

from phenorisk.errors import GateError


def unexpected(observed: Sequence[float], thresholds: Sequence[float]) -> set[int]:
    """The rows that are over their threshold, or not a number. All checks are one frame, to keep it quick."""
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    context = gx.get_context(project_config=config, mode="ephemeral")
    frame = pd.DataFrame({"observed": observed, "threshold": thresholds}, dtype=float)
    expectations: list[Expectation] = [
        core.ExpectColumnValuesToNotBeNull(column="observed"),
        core.ExpectColumnPairValuesAToBeGreaterThanB(
            column_A="threshold", column_B="observed", or_equal=True
        ),
    ]
    batch = context.data_sources.add_pandas("aggregates").read_dataframe(frame)
    results = batch.validate(gx.ExpectationSuite("gate", expectations), result_format="COMPLETE").results
    # An expectation that raises comes back as a result with no rows in it, which must not pass for clean.
    if not all("unexpected_index_list" in found.result for found in results):
        raise GateError("Great Expectations could not evaluate the checks, so nothing was published.")
    return {row for found in results for row in found.result["unexpected_index_list"]}
