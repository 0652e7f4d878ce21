"""Promoted scorecards: the ones that later runs apply instead of building their own."""

from phenorisk.results.layout import Session

# Promotions are never undone, so rolling a run back brings the one before it into force.
PROMOTED = """
SELECT DISTINCT ON (l.phecode) l.phecode, l.run_id, l.scorecard_id, c.verdict
FROM phenorisk_run_scorecard l
JOIN phenorisk_run r ON r.run_id = l.run_id
JOIN phenorisk_scorecard c ON c.scorecard_id = l.scorecard_id
WHERE l.promoted AND r.status = 'published'
ORDER BY l.phecode, r.run_number DESC
"""
_PROMOTE = f"""
UPDATE phenorisk_run_scorecard SET promoted = true
WHERE run_id = $1 AND (
    scorecard_id IN (SELECT scorecard_id FROM phenorisk_scorecard WHERE verdict = 'validated')
    OR phecode NOT IN (SELECT phecode FROM ({PROMOTED}) p WHERE verdict = 'validated')
)
"""


def promote_run(session: Session, run_id: str) -> None:
    """A scorecard that is not validated never takes the place of one that is."""
    session.execute(_PROMOTE, run_id)
