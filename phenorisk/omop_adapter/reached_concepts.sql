-- The concepts that those in use lead to, and the links between them.

CREATE TABLE ingredient AS
SELECT concept_id FROM concept WHERE concept_class_id = 'Ingredient' AND vocabulary_id LIKE 'RxNorm%';

CREATE TABLE product AS
SELECT concept_id FROM concept SEMI JOIN in_use_or_standard USING (concept_id)
WHERE vocabulary_id LIKE 'RxNorm%' AND concept_class_id IS DISTINCT FROM 'Ingredient';

-- A product leads straight to its ingredients, by whichever of the two tables the site has.
CREATE TABLE product_link AS
WITH RECURSIVE walk(below, above) AS (
    SELECT concept_id, concept_id FROM product
    UNION
    SELECT walk.below, step.above FROM walk JOIN step ON step.below = walk.above
    WHERE kind = 'toward_ingredient' AND walk.above NOT IN (FROM ingredient)
)
SELECT below, above, 'maps_to' AS relation
FROM (FROM walk UNION SELECT descendant_concept_id, ancestor_concept_id FROM concept_ancestor)
WHERE below IN (FROM product) AND above IN (FROM ingredient);

CREATE TABLE link AS
FROM product_link
UNION ALL
-- A LOINC term with a component leads to that alone, so that it resolves at one level.
SELECT below, above, if(kind = 'maps_to', 'maps_to', 'is_a') FROM step
WHERE kind IN ('maps_to', 'component')
    OR (
        kind = 'is_a'
        AND below NOT IN (SELECT below FROM step WHERE kind = 'component')
        AND below NOT IN (SELECT below FROM product_link)
    )
UNION ALL
SELECT descendant_concept_id, ancestor_concept_id, 'is_a' FROM concept_ancestor
WHERE min_levels_of_separation = 1
    AND descendant_concept_id IN (SELECT concept_id FROM concept WHERE vocabulary_id = 'SNOMED');

CREATE TABLE reached AS
WITH RECURSIVE walk(concept_id) AS (
    SELECT concept_id FROM in_use
    UNION
    SELECT above FROM walk JOIN link ON below = concept_id
)
FROM walk;

-- The ICD codes that map to a SNOMED concept decide its phecode, so they come too.
CREATE VIEW coded_link AS
SELECT DISTINCT
    one.vocabulary_id AS vocabulary_1, one.concept_code AS code_1,
    two.vocabulary_id AS vocabulary_2, two.concept_code AS code_2,
    relation, 'omop' AS source,
    above IN (FROM reached) AS reached
FROM link
JOIN concept AS one ON one.concept_id = below
JOIN concept AS two ON two.concept_id = above
WHERE below IN (FROM reached)
    OR (relation = 'maps_to' AND one.vocabulary_id IN ('ICD9CM', 'ICD10CM', 'ICD10') AND two.vocabulary_id = 'SNOMED');

CREATE VIEW reached_node AS
SELECT DISTINCT vocabulary_id AS vocabulary, concept_code AS code, coalesce(concept_name, '') AS name
FROM concept SEMI JOIN reached USING (concept_id)
ORDER BY ALL;
