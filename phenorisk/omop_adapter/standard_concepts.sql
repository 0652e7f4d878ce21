-- Valid relationships, each pointing from the narrower concept, and the standard concepts of those in use.

CREATE TABLE step AS
SELECT
    if(kind = 'subsumes', concept_id_2, concept_id_1) AS below,
    if(kind = 'subsumes', concept_id_1, concept_id_2) AS above,
    if(kind = 'subsumes', 'is_a', kind) AS kind
FROM concept_relationship JOIN kinds USING (relationship_id)
WHERE concept_id_1 <> concept_id_2 AND coalesce(invalid_reason, '') NOT IN ('D', 'U');

DROP TABLE concept_relationship;

CREATE TABLE in_use_or_standard AS
SELECT concept_id FROM concept
SEMI JOIN (
    SELECT concept_id FROM in_use
    UNION
    SELECT above FROM step JOIN in_use ON below = concept_id WHERE kind = 'maps_to'
) USING (concept_id);
